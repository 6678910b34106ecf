"""Replies on their way out."""

import asyncio
from itertools import pairwise

from tests.support.agents import Puppet, echo
from tests.support.program import die, note
from tests.support.story import about, forever, now, say, updates
from turnlane import Policy, RetryLater, Undeliverable


class Receiver:
    """Raises each of `refusals` in turn, then accepts."""

    def __init__(self, *refusals):
        self.refusals = list(refusals)
        self.seen = []
        self.times = []

    async def deliver(self, outgoing):
        self.seen.append((outgoing.text, outgoing.attempt, outgoing.id))
        self.times.append(now())
        if self.refusals:
            raise self.refusals.pop(0)


class Door:
    """A door that only records what it is given to deliver."""

    name, policy = "radio", Policy("attended", drain="all")

    def __init__(self):
        self.port = asyncio.get_running_loop().create_future()
        self.sent = []

    async def run(self, port):
        self.port.set_result(port)
        await forever()

    async def deliver(self, outgoing, destination):
        if destination == "stuck":
            await forever()
        self.sent.append((destination, outgoing.text))


async def outbox(inbox):
    counts = (await inbox.status("c")).outbox
    return counts.pending, counts.failed


async def test_a_reply_goes_out_naming_its_turns_newest_message(rig):
    inbox = await rig.open(echo)
    await say(inbox, "a", lane="ines", meta={"chat": 1})
    await say(inbox, "b", lane="ines", meta={"chat": 2})
    await asyncio.sleep(2)
    (out,) = rig.delivered
    assert (out.conversation, out.lane, out.kind, out.attempt) == ("c", "ines", "reply", 1)
    assert (out.reply_to.id, out.reply_to.meta, out.progress) == ("b", {"chat": 2}, None)
    assert await outbox(inbox) == (0, 0)


async def test_with_no_deliver_a_reply_is_only_stored(rig):
    inbox = await rig.open(echo, deliver=None)
    assert (await inbox.wait(await inbox.send("c", "a"))).reply == "re: a"
    assert await outbox(inbox) == (0, 0)
    await rig.shut(inbox)
    await rig.open(echo)
    await asyncio.sleep(10)
    assert rig.delivered == []


async def test_a_failing_delivery_backs_off_keeps_the_order_and_never_reruns_the_agent(rig):
    agent, receiver = Puppet(echo), Receiver(*[ConnectionError()] * 4)
    inbox = await rig.open(agent, "attended", deliver=receiver.deliver)
    await say(inbox, "a", "b")
    await asyncio.sleep(0.1)
    assert await outbox(inbox) == (2, 0)
    await asyncio.sleep(70)
    tries = [(text, attempt) for text, attempt, _ in receiver.seen]
    assert tries == [*(("re: a", n) for n in range(1, 6)), ("re: b", 1)]
    assert len({id for _, _, id in receiver.seen}) == 2
    gaps = [later - earlier for earlier, later in pairwise(receiver.times[:5])]
    assert all(later > earlier * 1.5 for earlier, later in pairwise(gaps))
    assert (agent.read, await outbox(inbox)) == ([["a"], ["b"]], (0, 0))


async def test_a_delivery_waits_as_told(rig):
    receiver = Receiver(RetryLater(42))
    inbox = await rig.open(echo, "attended", deliver=receiver.deliver)
    await say(inbox, "a")
    await asyncio.sleep(50)
    assert receiver.times[1] - receiver.times[0] == about(42)


async def test_a_permanent_refusal_is_recorded_shown_and_passed(rig):
    receiver = Receiver(Undeliverable("the user blocked the bot"))
    inbox = await rig.open(echo, "attended", deliver=receiver.deliver)
    await say(inbox, "a", "b")
    await asyncio.sleep(70)
    assert [text for text, _, _ in receiver.seen] == ["re: a", "re: b"]
    assert await outbox(inbox) == (0, 1)
    assert "outbox.failed" in [update.type for update in await updates(inbox)]


async def test_many_stuck_conversations_delay_no_other(rig):
    sent = []

    async def deliver(outgoing):
        await (forever() if outgoing.conversation != "c" else asyncio.sleep(0))
        sent.append(outgoing.text)

    inbox = await rig.open(echo, "attended", deliver=deliver)
    await asyncio.gather(*(say(inbox, "stuck", to=f"stuck{n}") for n in range(100)))
    await asyncio.sleep(1)
    await say(inbox, "a")
    await asyncio.sleep(1)
    assert sent == ["re: a"]


async def test_a_stuck_destination_delays_no_other_in_its_conversation(rig):
    door = Door()
    await rig.open(echo, doors=[door])
    port = await door.port
    for destination in ("stuck", "free"):
        await say(port.via(destination), destination)
        await asyncio.sleep(1)
    assert door.sent == [("free", "re: free")]


async def test_a_reply_goes_to_the_newest_message_or_else_event_and_never_on_a_guess(rig):
    async def agent(turn):
        return "reply"

    door = Door()
    inbox = await rig.open(agent, doors=[door])
    port = await door.port
    await say(port.via("first"), "opens the conversation")
    await inbox.set_policy("c", window=1)
    await asyncio.sleep(3)
    await say(port.via("older"), "a")
    await say(port.via("newest message"), "b")
    await port.via("an event").push("c", "s", "1", "saved")
    await asyncio.sleep(3)
    await port.via("waking event").push("c", "s", "2", "saved")
    await port.via("quiet event").push("c", "s", "3", "saved", wake=False)
    await asyncio.sleep(3)
    await say(port.via("a repeat"), "a")
    await inbox.push("c", "s", "4", "has no address")
    await asyncio.sleep(3)
    went = [destination for destination, _ in door.sent]
    assert went == ["first", "newest message", "waking event"]
    assert (await inbox.status("c")).policy.preset == "attended"


async def dies_half_way(outgoing):
    note(outgoing.id)
    await outgoing.save({"parts": 1})
    die()


async def test_a_delivery_cut_by_a_kill_goes_on_with_its_id_and_its_progress(rig, agent):
    program = await rig.spawn(echo, {"window": 0.2}, deliver=dies_half_way)
    await program.call("send", "c", "a")
    await program.ended()
    await rig.kill(program)

    await rig.open(agent)
    await asyncio.sleep(70)
    (out,) = rig.delivered
    assert ([out.id], out.attempt, out.progress) == (program.notes, 2, {"parts": 1})
    assert (out.text, agent.read) == ("re: a", [])


async def test_a_clock_set_back_strands_no_delivery(rig):
    receiver = Receiver(ConnectionError())
    inbox = await rig.open(echo, "attended", deliver=receiver.deliver)
    await say(inbox, "a")
    await asyncio.sleep(0.1)
    await rig.shut(inbox)
    rig.clock.set_by(-86_400)
    await rig.open(echo, "attended")
    await asyncio.sleep(90)
    assert rig.sent() == ["re: a"]
