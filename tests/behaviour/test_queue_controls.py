"""Edit, move, withdraw, Release and Send now."""

import asyncio

import pytest

from tests.support.story import (
    about,
    code,
    codes,
    held,
    items,
    lane,
    now,
    queue,
    reason,
    say,
    states,
    updates,
)
from turnlane import Policy, Reply, RetryLater


async def test_edits_moves_and_withdrawals_leave_no_trace_in_the_context(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a", "b", "oops", "d")
    assert (await inbox.edit("c", "b", text="B")).text == "B"
    await inbox.move("c", "d", before="a")
    await inbox.move("c", "a", before=None)
    gone = await inbox.withdraw("c", "oops")
    assert (gone.state, gone.text, gone.waiting_for) == ("withdrawn", "oops", None)
    attempt = await agent.next()
    assert (attempt.texts, await attempt.history()) == (["d", "B", "a"], [])
    assert await items(inbox) == [("message", text) for text in "dBa"]


async def test_many_moves_into_one_gap_keep_an_exact_order(rig):
    inbox = await rig.open()
    await say(inbox, "first", "x", "y", "z")
    order = ["first", "x", "y", "z"]
    for _ in range(80):
        order.insert(1, order.pop())
        await inbox.move("c", order[1], before=order[2])
    assert [text for text, _ in await queue(inbox)] == order


async def test_a_message_cannot_be_moved_into_another_lane(rig):
    inbox = await rig.open()
    await say(inbox, "a")
    await say(inbox, "b", lane="other")
    assert await code(inbox.move("c", "a", before="b")) in ("invalid", "not_found")


async def test_a_read_message_cannot_change_and_a_withdrawn_one_is_stale(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "read", "gone")
    await agent.next()
    await inbox.withdraw("c", "gone")
    before = await inbox.status("c")

    def changes(id):
        return inbox.edit("c", id, text="x"), inbox.move("c", id), inbox.send_now("c", id)

    assert await codes(*changes("read"), inbox.withdraw("c", "read")) == ["already_read"] * 4
    assert await codes(*changes("gone"), inbox.withdraw("c", "gone")) == ["stale"] * 3 + ["ok"]
    assert await inbox.status("c") == before


async def test_an_edit_or_a_move_never_changes_a_hold(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a", "b")
    await inbox.edit("c", "a", text="A")
    await inbox.move("c", "b", before="a")
    await asyncio.sleep(10)
    assert await queue(inbox) == [("b", "held"), ("A", "held")]
    assert (await reason(inbox, "a"), (await lane(inbox)).paused) == ("person", True)


async def test_release_runs_the_held_messages_in_their_order(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a", "b")
    released = (await inbox.release("c")).lanes["main"]
    assert (released.held, released.paused) == (0, False)
    await (await agent.next()).end()
    await (await agent.next()).end()
    assert agent.read == [["cut"], ["a"], ["b"]]


async def test_a_new_message_runs_ahead_of_held_ones_and_they_stay_held(rig, agent):
    inbox = await rig.open(agent)
    await held(inbox, agent, "a", "b")
    await say(inbox, "new")
    await (await agent.next()).end()
    await asyncio.sleep(10)
    assert agent.read == [["cut"], ["new"]]
    after = await lane(inbox)
    assert (after.state, after.paused, after.queued, after.held) == ("idle", False, 0, 2)
    (summary,) = (await inbox.conversations(state="idle")).items
    assert (summary.state, summary.queued, summary.held) == ("idle", 0, 2)


async def test_no_event_feedback_timer_or_retry_starts_a_held_message(rig, agent):
    inbox = await rig.open(agent)
    await held(inbox, agent, "[feedback] continue", "event: resume")
    await say(inbox, "new")
    await (await agent.next()).end(ValueError())
    await (await agent.next()).end(Reply("ok", feedback="more"))
    await (await agent.next()).end()
    await inbox.push("c", "editor", "e", "saved")
    await (await agent.next()).end()
    await asyncio.sleep(70)
    assert agent.read == [["cut"], ["new"], ["new"], ["more"], ["saved"]]
    assert (await lane(inbox)).held == 2


async def test_send_now_runs_one_held_message_alone_and_at_once(rig, agent):
    inbox = await rig.open(agent)
    await held(inbox, agent, "a", "b", "c")
    pressed = now()
    await codes(inbox.send_now("c", "b"), inbox.send_now("c", "b"))
    attempt = await agent.next()
    assert attempt.started - pressed == about(0)
    await attempt.end()
    await asyncio.sleep(10)
    assert agent.read == [["cut"], ["b"]]
    assert await queue(inbox) == [("a", "held"), ("c", "held")]


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_send_now_supersedes_the_running_attempt_and_the_queue_goes_on(rig, agent, preset):
    inbox = await rig.open(agent, preset)
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    await say(inbox, "urgent", mode="now")
    await (await agent.next()).end()
    await (await agent.next()).end()
    await asyncio.sleep(10)
    assert (first.cancelled, agent.read) == (True, [["a"], ["urgent"], ["b"]])
    cut = (await inbox.turns("c")).items[-1]
    assert (cut.state, cut.cause) == ("interrupted", "superseded")
    assert await states(inbox, "a") == ["unanswered"]


async def test_send_now_supersedes_a_pending_retry(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(RetryLater(30))
    await say(inbox, "urgent")
    await inbox.send_now("c", "urgent")
    await (await agent.next()).end()
    await asyncio.sleep(70)
    assert agent.read == [["a"], ["urgent"]]
    assert (await inbox.turns("c")).items[-1].cause == "superseded"


async def test_a_policy_can_make_every_message_supersede(rig, agent):
    inbox = await rig.open(agent, Policy(when_busy="now"))
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    assert ((await agent.next()).texts, first.cancelled) == (["b"], True)


async def test_resume_and_send_nows_that_wait_for_a_slot_run_in_the_order_asked(rig, agent):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await held(inbox, agent, "a", "b")
    await say(inbox, "hog", to="other")
    attempt = await agent.next()
    seq = (await inbox.status("c")).seq
    await inbox.resume("c")
    await inbox.send_now("c", "b")
    await inbox.send_now("c", "a")
    assert (await lane(inbox)).state == "waiting"
    logged = [update.type for update in await updates(inbox, after=seq)]
    assert (logged.count("turn.resumed"), logged.count("message.promoted")) == (1, 2)
    for _ in range(3):
        await attempt.end()
        attempt = await agent.next()
        await asyncio.sleep(1)
    await attempt.end()
    assert agent.read[2:] == [["cut"], ["b"], ["a"]]
    assert await states(inbox, "cut", "a", "b") == ["answered"] * 3


@pytest.mark.parametrize("head_start", [0, 1, 0.001, -1, -0.001])
async def test_a_withdrawal_that_races_send_now_says_what_happened(rig, agent, head_start):
    async def after(seconds, call):
        if seconds > 0:
            await asyncio.sleep(0 if seconds == 1 else seconds)
        return await call("c", "a")

    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a")
    _, withdrawal = await codes(
        after(-head_start, inbox.send_now), after(head_start, inbox.withdraw)
    )
    await asyncio.sleep(1)
    seen = (withdrawal, await states(inbox, "a"), agent.read[1:])
    assert seen in [("ok", ["withdrawn"], []), ("already_read", ["read"], [["a"]])]


async def test_withdrawing_a_send_now_that_waits_for_a_slot_leaves_the_rest_held(rig, agent):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await held(inbox, agent, "a", "b")
    await say(inbox, "hog", to="other")
    hog = await agent.next()
    assert (await inbox.send_now("c", "b")).waiting_for == "slot"
    await inbox.withdraw("c", "b")
    await hog.end()
    await asyncio.sleep(10)
    assert (agent.read[2:], await queue(inbox)) == ([], [("a", "held")])


async def test_a_message_moved_ahead_of_older_ones_folds_into_a_send_now(rig, agent):
    inbox = await rig.open(agent, Policy(window=60, max_wait=60, when_busy="fold"))
    await say(inbox, "a", "b")
    await inbox.send_now("c", "b")
    attempt = await agent.next()
    await say(inbox, "x")
    await inbox.edit("c", "x", before="a")
    assert [message.id for message in await attempt.do(lambda turn: turn.fold())] == ["x"]
