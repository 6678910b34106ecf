"""Agents that fail: retries, holds, rate limits, and what later turns are shown."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.agents import Puppet
from tests.support.story import about, code, held, items, lane, now, queue, say, states
from turnlane import Policy, RetryLater


async def chokes(turn):
    if "poison" in turn.text + "".join(item.text for item in await turn.history()):
        raise ValueError("cannot digest that")
    return "fine"


async def test_an_error_under_hold_interrupts_holds_and_pauses(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "b")
    attempt = await agent.next()
    await attempt.stream("So far")
    await attempt.end(ValueError("no such table"))
    await asyncio.sleep(70)
    cut = await lane(inbox)
    assert (cut.state, cut.paused, cut.queued, cut.held) == ("interrupted", True, 0, 1)
    assert (cut.turn.state, cut.turn.cause, cut.turn.partial) == ("interrupted", "error", "So far")
    assert "no such table" in cut.turn.error
    assert (agent.read, await states(inbox, "a")) == ([["a"]], ["unanswered"])


async def test_a_timeout_under_hold_does_the_same(rig, agent):
    inbox = await rig.open(agent, Policy("attended", turn_timeout=3))
    await say(inbox, "a", "b")
    await asyncio.sleep(10)
    cut = await lane(inbox)
    assert (cut.state, cut.turn.cause, cut.held) == ("interrupted", "timeout", 1)


async def test_retries_back_off_from_a_second_to_a_minute_with_jitter(rig):
    agent = Puppet(chokes)
    inbox = await rig.open(agent, Policy(max_attempts=9))
    await inbox.wait(await inbox.send("c", "poison"), timeout=400)
    gaps = [later.started - earlier.started for earlier, later in pairwise(agent.attempts)]
    stretch = [gap / base for gap, base in zip(gaps, [1, 2, 4, 8, 16, 32, 60, 60], strict=True)]
    assert all(0.999 <= each <= 1.251 for each in stretch), stretch
    assert max(stretch) - min(stretch) > 0.01
    assert [attempt.turn.attempt for attempt in agent.attempts] == list(range(1, 10))


async def test_a_pending_retry_shows_when_it_is_due(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(ValueError())
    behind = await inbox.send("c", "b")
    assert ((await lane(inbox)).state, await states(inbox, "a")) == ("waiting", ["read"])
    assert (behind.waiting_for, await code(inbox.resume("c"))) == ("retry", "not_resumable")
    due = now() + rig.clock.until(behind.due)
    assert (await agent.next()).started == about(due)


async def test_a_message_that_always_fails_gives_one_notice_and_poisons_nothing(rig):
    agent = Puppet(chokes)
    inbox = await rig.open(agent)
    poison = await inbox.wait(await inbox.send("c", "poison"), timeout=90)
    failed = await lane(inbox)
    assert (poison.state, failed.state, failed.paused) == ("unanswered", "idle", False)
    assert (failed.turn.state, await code(inbox.resume("c"))) == ("failed", "not_resumable")
    assert (await inbox.wait(await inbox.send("c", "later"), timeout=90)).reply == "fine"
    assert (agent.read, len(rig.sent("notice"))) == ([["poison"]] * 5 + [["later"]], 1)
    assert "cannot digest" not in rig.sent("notice")[0]
    shown = await items(inbox)
    assert shown[0] == ("message", "poison")
    assert "notice" in dict(shown)


async def test_two_errors_in_a_row_are_left_out_of_the_history_and_one_is_not(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "bad")
    await (await agent.next()).end(ValueError())
    await say(inbox, "worse")
    second = await agent.next()
    assert ("message", "bad") in await second.history()
    await second.end(ValueError())
    await say(inbox, "fresh")
    third = await agent.next()
    assert "message" not in dict(await third.history())
    await third.end()
    await say(inbox, "later")
    later = await (await agent.next()).history()
    assert [text for kind, text in later if kind == "message"] == ["fresh"]
    shown = await items(inbox)
    assert {("message", "bad"), ("message", "worse")} < set(shown)
    assert "notice" in dict(shown)


async def test_errors_that_are_not_in_a_row_stay_in_the_history(rig, agent):
    inbox = await rig.open(agent, "attended")
    for text, outcome in [("a", ValueError()), ("b", "fine"), ("c", ValueError())]:
        await say(inbox, text)
        await (await agent.next()).end(outcome)
    await say(inbox, "d")
    history = await (await agent.next()).history()
    assert [text for kind, text in history if kind == "message"] == ["a", "b", "c"]


async def test_a_turn_that_completes_after_all_comes_back_into_the_history(rig, agent):
    inbox = await rig.open(agent, "attended")
    for text in "ab":
        await say(inbox, text)
        await (await agent.next()).end(ValueError())
    await inbox.resume("c")
    await (await agent.next()).end("B")
    await say(inbox, "c")
    assert {("message", "b"), ("reply", "B")} <= set(await (await agent.next()).history())


async def test_a_cut_turn_leaves_one_partial_item_when_a_later_turn_starts(rig, agent):
    async def search():
        return ["hit"]

    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    first = await agent.next()
    await first.do(lambda turn: turn.step("search", search, input="q"))
    await inbox.stop("c")
    await inbox.resume("c")
    await (await agent.next()).stream("So far")
    await inbox.stop("c")
    assert await items(inbox) == [("message", "a")]

    await say(inbox, "b")
    message, partial = await (await agent.next()).do(lambda turn: turn.history())
    assert (message.turn_state, partial.kind, partial.text) == ("interrupted", "partial", "So far")
    assert partial.data["steps"] == [{"name": "search", "input": "q", "result": ["hit"]}]


async def test_a_resumed_turn_that_completes_leaves_no_partial_item(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent)
    await inbox.resume("c")
    await (await agent.next()).end("whole")
    await say(inbox, "b")
    assert await (await agent.next()).history() == [("message", "cut"), ("reply", "whole")]


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_a_rate_limit_uses_up_no_message_and_no_attempt(rig, agent, preset):
    inbox = await rig.open(agent, Policy(preset, max_attempts=2, drain="one"))
    await say(inbox, "a", *"vwxyz")
    attempt = await agent.next()
    for _ in range(4):
        limited = now()
        await attempt.end(RetryLater(7))
        waiting = await lane(inbox)
        assert (waiting.state, waiting.paused) == ("waiting", False)
        assert {entry.waiting_for for entry in waiting.queue} == {"retry"}
        attempt = await agent.next()
        assert attempt.started - limited == about(7)
    assert (attempt.texts, attempt.turn.attempt, rig.delivered) == (["a"], 5, [])
    assert await queue(inbox) == [(text, "queued") for text in "vwxyz"]
    await attempt.end(ValueError())
    assert (await lane(inbox)).turn.state != "failed"


@pytest.mark.parametrize("seconds", [25, 80])
async def test_one_notice_goes_out_once_a_turn_has_waited_a_minute(rig, seconds):
    async def limited(turn):
        raise RetryLater(seconds)

    inbox = await rig.open(limited, "attended")
    await say(inbox, "a")
    await asyncio.sleep(59)
    assert rig.sent("notice") == []
    await asyncio.sleep(2)
    assert len(rig.sent("notice")) == 1
    await asyncio.sleep(120)
    assert len(rig.sent("notice")) == 1


@pytest.mark.parametrize(
    ("preset", "ending", "seconds"),
    [("unattended", "failed", 20), ("attended", "interrupted", 86_400)],
)
async def test_a_turn_is_put_off_for_an_hour_at_most(rig, preset, ending, seconds):
    async def limited(turn):
        raise RetryLater(seconds)

    inbox = await rig.open(limited, preset)
    await say(inbox, "a")
    await asyncio.sleep(2)
    rig.clock.set_by(3500)
    await asyncio.sleep(88)
    assert await states(inbox, "a") == ["read"]
    await asyncio.sleep(20)
    ended = (await lane(inbox)).turn
    assert (ended.state, ended.cause) == (ending, "error")
