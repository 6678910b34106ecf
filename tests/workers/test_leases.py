"""Who holds a door, and who may judge whom. Several inboxes in one process, on virtual time."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from turnlane import Policy

pytestmark = [pytest.mark.postgres, pytest.mark.parametrize("db", ["postgres"], indirect=True)]

LEASE_S = 15
AT_ONCE = Policy("unattended", window=0)


class Bell:
    """A door that records when it runs and what it is given to deliver."""

    name, policy = "bell", AT_ONCE

    def __init__(self, running: list["Bell"]) -> None:
        self.running, self.delivered, self.overlapped = running, [], False

    async def run(self, port) -> None:
        self.port = port
        self.overlapped |= bool(self.running)
        self.running.append(self)
        try:
            await asyncio.Event().wait()
        finally:
            self.running.remove(self)

    async def deliver(self, outgoing, destination: str) -> None:
        self.delivered.append(outgoing.text)


async def test_a_door_runs_on_one_worker_and_stops_there_before_it_moves(rig):
    running = []
    first, second = Bell(running), Bell(running)
    await rig.open(echo, doors=[first])
    cut_off = rig.faults
    other = await rig.open(echo, doors=[second])
    await asyncio.sleep(3 * LEASE_S)
    assert running == [first]

    cut_off.gone = True
    await asyncio.sleep(1.5 * LEASE_S)
    assert running == [second]

    cut_off.heal()
    await asyncio.sleep(LEASE_S)
    await second.port.via("desk").send("c", "hi")
    await asyncio.sleep(2)
    assert (running, first.overlapped, second.overlapped) == ([second], False, False)
    assert (first.delivered, second.delivered) == ([], ["re: hi"])
    assert len((await other.overview()).workers) == 2


async def test_a_worker_that_shuts_down_hands_its_door_over_without_waiting_out_its_lease(rig):
    running = []
    first, second = Bell(running), Bell(running)
    old = await rig.open(echo, doors=[first])
    await rig.open(echo, doors=[second])
    await rig.shut(old)
    await asyncio.sleep(LEASE_S / 3)
    assert (running, second.overlapped) == ([second], False)


@pytest.mark.parametrize("outage_s", [4, 9, 13, 20, 100])
async def test_the_first_worker_back_from_an_outage_gives_the_others_a_whole_lease(rig, outage_s):
    agent = Puppet()
    inbox = await rig.open(agent, "attended")
    late = rig.faults
    await inbox.send("c", "long")
    attempt = await agent.next()
    await rig.open(echo, "attended")
    await asyncio.sleep(2 * LEASE_S)

    late.gone = rig.faults.gone = True
    await asyncio.sleep(outage_s)
    rig.faults.heal()
    await asyncio.sleep(LEASE_S / 2)
    late.heal()
    await asyncio.sleep(2 * LEASE_S)

    assert not attempt.cancelled
    assert (await inbox.status("c")).lanes["main"].state == "running"


async def test_a_lease_is_renewed_while_a_batch_is_held_up(rig, agent):
    inbox = await rig.open(agent, "attended")
    slow = rig.faults
    await inbox.send("c", "long")
    attempt = await agent.next()
    other = await rig.open(echo, "attended")

    gate = slow.stall_commit()
    sending = asyncio.create_task(inbox.send("elsewhere", "hi"))
    await gate.reached.wait()
    await asyncio.sleep(1.5 * LEASE_S)
    assert len((await other.overview()).workers) == 2
    gate.opened.set()
    await asyncio.wait([sending])
    await asyncio.sleep(2)
    assert not attempt.cancelled


async def test_a_dead_workers_delivery_is_taken_over_with_its_lease(rig):
    async def hang(outgoing):
        await asyncio.Event().wait()

    inbox = await rig.open(echo, AT_ONCE, deliver=hang)
    dead = rig.faults
    await inbox.wait(await inbox.send("c", "hi"))
    await rig.open(echo, AT_ONCE)
    dead.gone = True
    await asyncio.sleep(2 * LEASE_S)
    assert [(outgoing.text, outgoing.attempt) for outgoing in rig.delivered] == [("re: hi", 2)]
