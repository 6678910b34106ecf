"""Whatever an agent returns or raises, and however a caller reads, the lanes go on."""

import asyncio
import enum
from pathlib import Path

import pytest

from turnlane import Policy, Reply, RetryLater

AT_ONCE = Policy("unattended", window=0, drain="one", when_busy="queue")


class Text(str):
    """As a framework's own kind of string."""


class Level(enum.StrEnum):
    HIGH = "high"


class Unprintable(Exception):
    def __str__(self):
        raise ValueError("no text")


async def test_a_subclass_of_str_is_stored_as_text_wherever_it_is_given(rig):
    async def agent(turn):
        await turn.stream(Text("so far"))
        await turn.emit(Text("tool"), {"level": Level.HIGH})
        await turn.step(Text("step"), lambda: asyncio.sleep(0, Text("done")), Text("in"))
        return Reply(Text(f"re: {turn.text}"), data=[Text("kept")])

    inbox = await rig.open(agent, AT_ONCE)
    sent = await inbox.send(Text("c"), Text("hi"), id=Text("m"), meta={"a": Text("b")})
    assert (await inbox.wait(sent, 60)).reply == "re: hi"
    assert (await inbox.transcript("c")).items[-1].data == ["kept"]


async def test_an_error_that_cannot_be_printed_still_ends_its_attempt(rig):
    async def agent(turn):
        raise Unprintable

    inbox = await rig.open(agent, "attended")
    assert (await inbox.wait(await inbox.send("c", "hi"), 60)).state == "unanswered"
    assert (await inbox.status("c")).lanes["main"].turn.error == "Unprintable"


async def test_parallel_tools_that_all_meet_a_rate_limit_wait_for_the_longest(rig):
    async def agent(turn):
        if turn.attempt == 1:
            raise ExceptionGroup("tools", [RetryLater(5), RetryLater(20)])
        return "done"

    inbox = await rig.open(agent, "attended")
    sent = await inbox.send("c", "hi")
    assert (await inbox.wait(sent, 19)).state == "read"
    assert (await inbox.wait(sent, 2)).reply == "done"


async def test_a_send_refused_by_the_shutdown_uses_up_no_attempt(rig):
    async def agent(turn):
        await asyncio.sleep(1)
        await turn.inbox.set_policy("other", window=1)
        return "done"

    policy = Policy("unattended", window=0, max_attempts=1)
    inbox = await rig.open(agent, policy)
    sent = await inbox.send("c", "hi")
    await rig.shut(inbox)
    inbox = await rig.open(agent, policy)
    assert (await inbox.wait(sent, 60)).reply == "done"


async def test_a_caller_that_polls_without_sleeping_does_not_starve_the_turn(rig):
    async def agent(turn):
        return "done"

    inbox = await rig.open(agent, AT_ONCE)
    sent = await inbox.send("c", "hi")
    assert "answered" in [(await inbox.message("c", sent.id)).state for _ in range(100)]


async def test_a_watcher_that_is_read_late_still_has_the_streamed_text(rig):
    async def agent(turn):
        await turn.stream("so far")

    inbox = await rig.open(agent, AT_ONCE)
    updates = await inbox.updates("c")
    await inbox.wait(await inbox.send("c", "hi"))
    await inbox.shutdown()
    assert [update.text async for update in updates if update.type == "turn.delta"] == ["so far"]


async def test_a_feedback_round_replies_to_the_message_that_began_it(rig):
    async def agent(turn):
        return Reply(turn.text, feedback="results" if turn.text == "go" else None)

    inbox = await rig.open(agent, AT_ONCE)
    await inbox.send("c", "go", meta={"chat": 7})
    await asyncio.sleep(1)
    assert [(o.text, o.reply_to.meta) for o in rig.delivered] == [
        ("go", {"chat": 7}),
        ("results", {"chat": 7}),
    ]


async def test_send_now_keeps_the_place_of_a_lane_that_waits_for_a_slot(rig):
    order = []

    async def agent(turn):
        order.append(turn.conversation)
        await asyncio.sleep(10)

    inbox = await rig.open(agent, AT_ONCE, concurrency=1)
    for conversation in ("hog", "a", "b"):
        await inbox.send(conversation, "hi", id="m")
        await asyncio.sleep(1)
    await inbox.send_now("a", "m")
    await asyncio.sleep(60)
    assert order == ["hog", "a", "b"]


async def test_health_returns_with_the_store_and_needs_no_traffic(rig):
    inbox = await rig.open()
    rig.faults.fail_commit()
    await asyncio.gather(inbox.send("c", "hi"), return_exceptions=True)
    assert not inbox.healthy
    await asyncio.sleep(2)
    assert inbox.healthy


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_delete_leaves_no_text_or_attachment_in_the_file(rig, db):
    inbox = await rig.open()
    file = {"media_type": "text/plain", "data": b"secret " * 5000}
    await inbox.send("c", "secret " * 5000, attachments=[file])
    await inbox.delete("c")
    await rig.shut(inbox)
    assert b"secret" not in Path(db).read_bytes()


async def test_a_turn_that_two_crashes_cut_holds_up_no_other_while_it_asks(rig):
    async def agent(turn):
        if turn.attempt < 3:
            await asyncio.Event().wait()
        await turn.ask("go", "Go on?")

    inbox = await rig.open(agent, AT_ONCE)
    for conversation in ("a", "b"):
        await inbox.send(conversation, "hi")
    for _ in range(2):
        await rig.crash(inbox)
        inbox = await rig.open(agent, AT_ONCE)
        await asyncio.sleep(10)
    assert [(await inbox.status(c)).lanes["main"].state for c in ("a", "b")] == ["asking"] * 2
