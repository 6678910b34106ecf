"""While a turn runs: checkpoints, streaming, and attempts that are told to end."""

import asyncio
import contextlib

import pytest

from tests.support.story import (
    about,
    code,
    codes,
    forever,
    items,
    lane,
    now,
    queue,
    say,
    states,
    updates,
)
from turnlane import Policy, Reply


async def test_a_checkpoint_folds_a_message_in_for_one_reply(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "b")
    assert (await attempt.fold(), await attempt.fold()) == (["b"], [])
    assert (attempt.turn.text, await states(inbox, "b")) == ("a\n\nb", ["read"])
    await attempt.end("both")
    await asyncio.sleep(10)
    assert [(await inbox.message("c", id)).reply for id in "ab"] == ["both", "both"]
    assert await items(inbox) == [("message", "a"), ("message", "b"), ("reply", "both")]
    assert (len(agent.attempts), rig.sent()) == (1, ["both"])


async def test_a_message_after_the_last_checkpoint_gets_a_second_reply(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    assert await attempt.fold() == []
    await say(inbox, "b")
    await attempt.end("one")
    await (await agent.next()).end("two")
    assert [(await inbox.message("c", id)).reply for id in "ab"] == ["one", "two"]


async def test_a_checkpoint_passes_queue_messages(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "later")
    await say(inbox, "correction", mode="fold")
    assert await attempt.fold() == ["correction"]
    assert await queue(inbox) == [("later", "queued")]


@pytest.mark.parametrize(("when_busy", "folded"), [("fold", ["saved"]), ("queue", [])])
async def test_events_fold_only_where_the_policy_folds(rig, agent, when_busy, folded):
    inbox = await rig.open(agent, Policy(when_busy=when_busy))
    await say(inbox, "a")
    attempt = await agent.next()
    await inbox.push("c", "editor", "e", "saved")
    assert await attempt.fold() == folded


async def test_a_checkpoint_takes_no_held_message(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await inbox.stop("c")
    await say(inbox, "b")
    attempt = await agent.next()
    assert (attempt.texts, await attempt.fold()) == (["b"], [])


async def test_accept_folds_only_the_accepted_prefix(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "same 1", "other", "same 2")
    assert await attempt.fold(lambda entry: entry.text.startswith("same")) == ["same 1"]
    assert await queue(inbox) == [("other", "queued"), ("same 2", "queued")]


@pytest.mark.parametrize("change", ["edit", "withdraw"])
async def test_what_changes_while_accept_looks_is_not_folded(rig, agent, change):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "b", "c", "d")
    gate = rig.faults.stall_commit()
    call = inbox.edit("c", "c", text="other") if change == "edit" else inbox.withdraw("c", "c")
    changing = asyncio.ensure_future(call)
    await gate.reached.wait()
    folding = asyncio.ensure_future(attempt.fold(lambda entry: entry.text != "other"))
    await asyncio.sleep(0.002)
    gate.opened.set()
    await changing
    assert await folding in ([["b"]] if change == "edit" else [["b"], ["b", "d"]])


async def test_an_accept_that_raises_takes_nothing(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "b")
    with pytest.raises(ZeroDivisionError):
        await attempt.fold(lambda entry: 1 / 0)
    assert await states(inbox, "b") == ["queued"]


async def test_a_later_attempt_starts_with_all_that_was_read_and_folds_nothing(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    await first.fold()
    await first.stream("So far")
    await first.end(ValueError())
    await say(inbox, "c")

    second = await agent.next()
    assert (second.turn.id, second.turn.attempt) == (first.turn.id, 2)
    assert (second.texts, second.turn.partial, await second.fold()) == (["a", "b"], "So far", [])
    await second.stream("Afresh")
    await asyncio.sleep(0.3)
    assert (await lane(inbox)).turn.partial == "Afresh"


async def test_a_send_now_turn_folds_only_what_arrived_after_it_began(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "before")
    await say(inbox, "urgent", mode="now")
    attempt = await agent.next()
    await say(inbox, "after")
    assert (attempt.texts, await attempt.fold()) == (["urgent"], ["after"])


async def test_streamed_text_reaches_watchers_at_once_and_the_store_soon(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    attempt = await agent.next()
    began = now()
    async with inbox.updates("c") as watcher:
        deltas = (each async for each in watcher if each.type == "turn.delta" and each.text)
        for offset, text in [(0, "\U0001f680 up"), (4, " and away")]:
            await attempt.stream(text)
            delta = await anext(deltas)
            assert (delta.offset, delta.text, delta.seq) == (offset, text, None)
            assert (delta.lane, delta.turn, delta.attempt) == ("main", attempt.turn.id, 1)
    assert now() - began == about(0)
    await asyncio.sleep(0.26)
    await rig.crash(inbox)
    assert (await lane(await rig.open())).turn.partial == "\U0001f680 up and away"


async def test_activity_is_a_numbered_update_and_no_part_of_the_transcript(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await (await agent.next()).do(lambda turn: turn.emit("tool", {"name": "search"}))
    last = (await updates(inbox))[-1]
    assert (last.type, last.name, last.data) == ("turn.activity", "tool", {"name": "search"})
    assert await items(inbox) == [("message", "a")]


async def test_a_reply_keeps_its_data_and_attachments_for_later_turns(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "b")
    chart = {"media_type": "image/png", "data": b"png"}
    await (await agent.next()).end(Reply("see", data={"tokens": [1]}, attachments=[chart]))
    _, reply = await (await agent.next()).do(lambda turn: turn.history())
    assert (reply.data, reply.turn_state) == ({"tokens": [1]}, "completed")
    assert await reply.attachments[0].read() == b"png"
    assert await rig.delivered[0].attachments[0].read() == b"png"


async def test_an_agent_with_nothing_to_say_answers_in_silence(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(None)
    done = await inbox.message("c", "a")
    assert (done.state, done.reply, rig.delivered) == ("answered", None, [])
    assert await items(inbox) == [("message", "a")]


async def test_history_is_the_newest_items_outside_the_turn_oldest_first(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "b", "c", "unread")
    for reply in "AB":
        await (await agent.next()).end(reply)
    newest = await (await agent.next()).do(lambda turn: turn.history(limit=3))
    assert [item.text for item in newest] == ["A", "b", "B"]


async def test_a_hung_agent_is_cut_at_the_timeout_and_the_lane_goes_on(rig, agent):
    inbox = await rig.open(agent, Policy(turn_timeout=10, max_attempts=1))
    await say(inbox, "a")
    hung = await agent.next()
    await say(inbox, "b")
    after = await agent.next()
    assert (hung.cancelled, after.texts, after.started - hung.started) == (True, ["b"], about(10))
    cut = (await inbox.turns("c")).items[1]
    assert (cut.state, cut.cause) == ("failed", "timeout")


async def test_an_agent_that_swallows_its_cancellation_stores_nothing_after_the_grace(rig):
    late = []

    async def agent(turn):
        if turn.text != "a":
            return "on time"
        with contextlib.suppress(asyncio.CancelledError):
            await forever()
        await turn.stream("last words")
        deadline = now() + 8
        while now() < deadline:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(1)
        await asyncio.gather(turn.stream(" too late"), turn.fold(), return_exceptions=True)
        late.extend(await codes(turn.step("s", forever), turn.ask("q", "Sure?")))
        return Reply("late", feedback="late")

    inbox = await rig.open(agent, Policy(window=0, turn_timeout=10, max_attempts=1), grace=5)
    await say(inbox, "a")
    await asyncio.sleep(12)
    await say(inbox, "b")
    assert (await lane(inbox)).state == "running"
    await asyncio.sleep(2.9)
    assert await states(inbox, "b") == ["queued"]
    await asyncio.sleep(10)
    assert (await states(inbox, "a", "b"), rig.sent()) == (["unanswered", "answered"], ["on time"])
    assert (await inbox.turns("c")).items[1].partial == "last words"
    assert late == ["stale", "stale"]


async def test_an_attempt_that_is_told_to_end_can_neither_fold_nor_reply(rig):
    async def agent(turn):
        with contextlib.suppress(asyncio.CancelledError):
            await forever()
        await asyncio.gather(turn.fold(), return_exceptions=True)
        return "too late"

    inbox = await rig.open(agent, Policy(window=60, max_wait=60))
    await say(inbox, "a", mode="now")
    await rig.clock.settle()
    await say(inbox, "b")
    await inbox.stop("c", queue="keep")
    assert (await states(inbox, "a", "b"), rig.sent()) == (["unanswered", "queued"], [])


async def test_a_turn_kept_past_its_end_can_take_nothing(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await attempt.end()
    await say(inbox, "b")
    await code(attempt.turn.fold())
    assert await states(inbox, "b") == ["queued"]


@pytest.mark.parametrize("error", [asyncio.CancelledError(), SystemExit(1)], ids=type)
async def test_an_agent_that_cancels_itself_or_exits_has_only_failed(rig, agent, error):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(error)
    assert (await agent.next()).turn.attempt == 2
