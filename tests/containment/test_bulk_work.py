"""Work that follows a queue or a conversation goes in pieces, and is all or nothing to commands."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import code, codes, items, lane, say, states, updates
from turnlane import Policy

ROOMY = Policy(window=0, capacity=100_000, when_busy="queue")
QUEUE = [f"m{n}" for n in range(700)]
MIB = 2**20


async def fill(inbox, **options):
    await asyncio.gather(*(inbox.send("c", id, id=id, **options) for id in QUEUE))


@pytest.fixture
async def busy(rig, agent):
    """An inbox with a running turn, and a long queue behind it."""
    inbox = await rig.open(agent, ROOMY)
    await say(inbox, "running")
    await agent.next()
    await fill(inbox)
    rig.faults.written.clear()
    return inbox


def largest_commit(rig):
    return max(cost.rows for cost in rig.faults.written)


async def test_stop_and_release_answer_when_every_message_has_changed(busy, rig, agent):
    stopped = (await busy.stop("c")).lanes["main"]
    assert (stopped.queued, stopped.held, stopped.state) == (0, 700, "interrupted")
    assert [u.message for u in await updates(busy) if u.type == "message.held"] == QUEUE
    assert largest_commit(rig) < 250
    assert (await busy.release("c")).lanes["main"].held == 0
    assert (await agent.next()).texts == QUEUE


async def test_commands_sent_during_a_stop_find_it_whole(busy, agent):
    calls = busy.stop("c"), busy.send_now("c", "m699"), busy.send("c", "new", id="new")
    assert await codes(*calls) == ["ok"] * 3
    await (await agent.next()).end()
    await (await agent.next()).end()
    assert (agent.read[1:], (await lane(busy)).held) == ([["m699"], ["new"]], 699)


async def test_a_discard_withdraws_every_message(busy, rig):
    stopped = (await busy.stop("c", queue="discard")).lanes["main"]
    assert (stopped.queued, stopped.held, await states(busy, "m699")) == (0, 0, ["withdrawn"])
    assert largest_commit(rig) < 250


async def test_a_hold_that_a_crash_cuts_is_finished_and_sends_nothing(busy, rig, agent):
    rig.faults.fail_commit(times=100, skip=2)
    assert await code(busy.stop("c")) == "store_unavailable"
    assert 0 < (await lane(busy)).held < 700
    await rig.crash(busy)
    inbox = await rig.open(agent, ROOMY)
    await asyncio.sleep(5)
    assert ((await lane(inbox)).held, len(agent.attempts)) == (700, 1)


async def test_an_error_under_hold_holds_a_long_queue(busy, rig, agent):
    await busy.set_policy("c", recovery="hold")
    await agent.attempts[0].end(ValueError())
    assert ((await lane(busy)).held, largest_commit(rig) < 250) == (700, True)


async def test_a_policy_reaches_every_lane_of_a_large_group(rig):
    inbox = await rig.open(agent := Puppet(echo), Policy(window=600, max_wait=600))
    await asyncio.gather(*(inbox.send("c", "hi", lane=f"l{n}") for n in range(300)))
    await inbox.set_policy("c", window=0)
    await asyncio.sleep(1)
    assert len(agent.attempts) == 300


async def test_a_clock_set_back_strands_no_lane_of_a_large_group(rig, agent):
    async def run(turn):
        return await (echo(turn) if turn.conversation == "c" else agent.run(turn))

    inbox = await rig.open(run, Policy(window=0), concurrency=1)
    await inbox.send("other", "takes the slot")
    attempt = await agent.next()
    await asyncio.gather(*(say(inbox, f"m{n}", lane=f"l{n}") for n in range(60)))
    await asyncio.sleep(10)
    await say(inbox, "last")
    rig.clock.set_by(-1)
    await attempt.end()
    assert (await inbox.message("c", "m0", wait=120)).state == "answered"


async def test_a_cold_start_holds_every_lane_of_a_large_group(rig, agent):
    inbox = await rig.open(None, Policy("attended", capacity=1000))
    await asyncio.gather(*(inbox.send("c", "hi", lane=f"l{n}") for n in range(120)))
    await fill(inbox)
    await rig.shut(inbox)
    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(1)
    (summary,) = (await inbox.conversations()).items
    assert (summary.queued, summary.held, agent.read) == (0, 820, [])


async def test_delete_hides_at_once_erases_in_pieces_and_lets_others_pass(rig, rows):
    inbox = await rig.open(echo, ROOMY)
    await fill(inbox)
    await inbox.message("c", QUEUE[-1], wait=5)
    await asyncio.gather(*(inbox.push("c", "docs", id, id, key=id, wake=False) for id in QUEUE))
    gate = rig.faults.stall_commit(skip=1)
    deleting = asyncio.ensure_future(inbox.delete("c"))
    await gate.reached.wait()
    assert await codes(inbox.status("c"), inbox.transcript("c")) == ["not_found"] * 2
    assert (await inbox.conversations()).items == [] and rows.count("entries")
    async with inbox.updates("c", after=0) as watcher:
        assert (await anext(watcher)).type == "reload"
    afresh = asyncio.ensure_future(inbox.send("c", "afresh"))
    other = asyncio.ensure_future(inbox.set_policy("other", window=1))
    gate.opened.set()
    await other
    assert not deleting.done()
    await deleting
    await inbox.wait(await afresh)
    assert await items(inbox) == [("message", "afresh"), ("reply", "re: afresh")]
    assert (rows.count("entries"), rows.count("bodies")) == (1, 2)
    assert await code(say(inbox, "m699")) == "stale"
    assert (await inbox.push("c", "docs", "late", "edit", key="m699")).outcome == "appended"
    assert (await lane(inbox)).events == 0


async def test_a_piece_of_an_erasure_is_bounded_in_bytes(rig, rows):
    inbox = await rig.open()
    for _ in range(8):
        await inbox.send("c", attachments=[{"media_type": "a/b", "data": b"x" * 3 * MIB}])
    left = []
    rig.faults.watch = lambda moment: moment == "after" and left.append(rows.count("blobs"))
    await inbox.delete("c")
    assert left[:3] == [5, 2, 0]


@pytest.mark.parametrize("commit", [1, 2, 3])
async def test_an_erasure_that_is_killed_goes_on_after_a_restart(rig, rows, commit):
    inbox = await rig.open(echo, ROOMY)
    await fill(inbox, attachments=[{"media_type": "a/b", "data": b"x"}])
    await inbox.message("c", QUEUE[-1], wait=5)
    await rig.shut(inbox)
    program = await rig.spawn(None, lease=600)
    await program.die_at_commit(commit, "after")
    with pytest.raises(Exception, match="ended"):
        await program.call("delete", "c")
    await rig.kill(program)
    assert rows.count("items")
    inbox = await rig.open()
    await asyncio.sleep(1)
    assert rows.counts().keys() <= {"conversations", "receipts", "updates", "policies", "workers"}
    assert (rows.count("updates"), await code(inbox.status("c"))) == (1, "not_found")


async def test_delete_ends_more_attempts_than_one_piece_has(rig, agent):
    inbox = await rig.open(agent, ROOMY, concurrency=1000)
    await asyncio.gather(*(inbox.send("c", "hi", lane=f"l{n}") for n in range(600)))
    await asyncio.sleep(1)
    await inbox.delete("c")
    await asyncio.sleep(1)
    assert [attempt.cancelled for attempt in agent.attempts] == [True] * 600
    await say(inbox, "afresh")
    assert list((await inbox.status("c")).lanes) == ["main"]


async def test_a_doors_delete_with_once_keeps_a_send_that_shares_its_batch(rig):
    class Door:
        name, policy = "door", Policy()

        async def attach(self, port):
            self.port = port

        async def run(self, port):
            await asyncio.Event().wait()

        async def deliver(self, outgoing, destination):
            raise AssertionError

    inbox = await rig.open(doors=[door := Door()])
    await say(inbox, "old")
    calls = say(inbox, "before"), door.port.via(once="update 1").delete("c"), say(inbox, "after")
    assert await codes(*calls) == ["ok"] * 3
    assert [entry.text for entry in (await lane(inbox)).queue] == ["after"]
    assert await code(door.port.via(once="update 1").delete("c")) == "stale"
