"""Timers fire once, as events, whatever the workers do."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import about, code, codes, held, lane, now, queue, say, states
from turnlane import Invalid, NotResumable, Policy, QueueFull, TooLarge

AT_ONCE = Policy(window=0)
HOUR_S = 3600
NEW_YORK = ZoneInfo("America/New_York")


async def names(inbox, of="c"):
    return [timer.name for timer in (await inbox.status(of)).timers]


def set_clock(rig, moment):
    rig.clock.set_by(rig.clock.until(moment))


async def test_a_timer_fires_once_as_an_event_and_is_then_gone(rig, agent):
    inbox = await rig.open(agent, AT_ONCE)
    began = now()
    timer = await inbox.schedule("c", "tea", "The tea is ready.", after=60, meta={"cups": 2})
    assert ((await inbox.status("c")).timers, rig.clock.until(timer.due)) == ([timer], about(60))
    attempt = await agent.next()
    (firing,) = attempt.turn.messages
    assert (firing.kind, firing.source, firing.text) == ("event", "timer", "The tea is ready.")
    assert datetime.fromisoformat(firing.meta.pop("due")) == timer.due
    assert firing.meta == {"cups": 2, "timer": "tea", "missed": 0}
    assert (attempt.started - began, await names(inbox)) == (about(60), [])
    await attempt.end(None)
    await asyncio.sleep(120)
    assert (len(agent.attempts), rig.delivered) == (1, [])


async def test_a_time_in_the_past_fires_at_once(rig, agent):
    inbox = await rig.open(agent, AT_ONCE)
    began = now()
    await inbox.schedule("c", "late", "Late.", at=datetime(1999, 1, 1, tzinfo=UTC))
    assert (await agent.next()).started - began == about(0)


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_what_fell_due_while_nothing_ran_fires_once_at_the_next_start(rig, preset):
    set_clock(rig, datetime(2030, 1, 1, 0, 30, tzinfo=UTC))
    inbox = await rig.open(None, preset)
    await inbox.schedule("c", "once", "Once.", after=60)
    await inbox.schedule("d", "hourly", "Hourly.", cron="0 * * * *")
    await rig.shut(inbox)
    rig.clock.set_by(101 * HOUR_S)
    inbox = await rig.open(agent := Puppet(echo), preset)
    await asyncio.sleep(60)
    fired = {m.text: m.meta["missed"] for each in agent.attempts for m in each.turn.messages}
    assert (fired, len(agent.attempts)) == ({"Once.": 0, "Hourly.": 100}, 2)
    assert (await inbox.status("d")).timers[0].due == datetime(2030, 1, 5, 6, tzinfo=UTC)


async def test_firings_that_are_still_unread_become_one(rig, agent):
    set_clock(rig, datetime(2030, 1, 1, 0, 0, 30, tzinfo=UTC))
    inbox = await rig.open(agent, AT_ONCE)
    await say(inbox, "busy")
    attempt = await agent.next()
    await inbox.schedule("c", "often", "Often.", cron="* * * * *")
    await asyncio.sleep(5 * 60)
    await attempt.end()
    (firing,) = (await agent.next()).turn.messages
    assert (firing.meta["missed"], firing.meta["due"]) == (4, "2030-01-01T00:01:00Z")


@pytest.mark.parametrize("change", ["cancel", "replace"])
async def test_cancelling_or_replacing_it_removes_its_unread_firing(rig, agent, change):
    inbox = await rig.open(agent, AT_ONCE)
    await say(inbox, "busy")
    await agent.next()
    await inbox.schedule("c", "tea", "Old.", after=1)
    await asyncio.sleep(2)
    assert await queue(inbox) == [("Old.", "queued")]
    if change == "cancel":
        await inbox.unschedule("c", "tea")
    else:
        await inbox.schedule("c", "tea", "New.", after=60)
    assert (await queue(inbox), len(await names(inbox))) == ([], change == "replace")


@pytest.mark.parametrize("reply_at", [59.9, 60, 60.1])
async def test_a_nudge_that_is_unread_when_the_person_writes_is_never_read(rig, reply_at):
    inbox = await rig.open(agent := Puppet(echo))
    await inbox.schedule("c", "nudge", "Still there?", after=60, unless_message=True)
    await inbox.schedule("c", "other", "Other.", after=HOUR_S)
    await asyncio.sleep(reply_at)
    await say(inbox, "here", lane="another")
    await rig.skip(600)
    assert (agent.read, await names(inbox)) == ([["here"]], ["other"])


async def test_a_repeated_message_and_an_event_leave_a_nudge_alone(rig):
    inbox = await rig.open(echo)
    await say(inbox, "a")
    await inbox.schedule("c", "nudge", "Still there?", after=60, unless_message=True)
    await say(inbox, "a")
    await inbox.push("c", "timer", "nudge", "Not a firing.", key="nudge")
    assert await names(inbox) == ["nudge"]


async def test_two_conversations_timers_of_one_name_are_two_timers(rig):
    inbox = await rig.open(echo, AT_ONCE)
    for conversation in "cde":
        await inbox.schedule(conversation, "nudge", conversation, after=60, id="same")
    await inbox.unschedule("d", "nudge")
    await asyncio.sleep(61)
    assert sorted((each.conversation, each.text) for each in rig.delivered) == [
        ("c", "re: c"),
        ("e", "re: e"),
    ]


async def test_the_same_id_again_neither_moves_a_timer_nor_brings_it_back(rig):
    inbox = await rig.open(echo, AT_ONCE)
    first = await inbox.schedule("c", "tea", "Tea.", after=60, id="s1")
    assert await inbox.schedule("c", "tea", "Other.", cron="* * * * *", id="s1") == first
    for wait in (30, 60):
        await asyncio.sleep(wait)
        assert await inbox.schedule("c", "tea", "Tea.", after=60, id="s1") == first
    await asyncio.sleep(600)
    assert rig.sent() == ["re: Tea."]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("rule", "start", "expected"),
    [
        ("30 1 * * *", "2027-03-13", ["13 01:30 EST", "14 01:30 EST", "15 01:30 EDT"]),
        ("30 2 * * *", "2027-03-13", ["13 02:30 EST", "14 03:00 EDT", "15 02:30 EDT"]),
        ("30 1 * * *", "2027-11-06", ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]),
        ("30 2 * * *", "2027-11-06", ["06 02:30 EDT", "07 02:30 EST", "08 02:30 EST"]),
    ],
)
async def test_a_daily_rule_fires_once_a_day_over_a_clock_change(rig, rule, start, expected):
    async def notes_the_time(turn):
        fired.append(f"{datetime.fromtimestamp(rig.clock.now(), NEW_YORK):%d %H:%M %Z}")

    set_clock(rig, datetime.fromisoformat(start).replace(tzinfo=NEW_YORK))
    fired, inbox = [], await rig.open(notes_the_time, AT_ONCE)
    await inbox.schedule("c", "daily", "Daily.", cron=rule, timezone=NEW_YORK.key)
    for _ in expected:
        set_clock(rig, (await inbox.status("c")).timers[0].due - timedelta(seconds=40))
        await asyncio.sleep(45)
    assert fired == expected


async def test_a_rule_that_is_set_in_the_repeated_hour_is_never_due_in_the_past(rig):
    set_clock(rig, datetime(2027, 11, 7, 1, 10, tzinfo=NEW_YORK, fold=1))
    inbox = await rig.open()
    timer = await inbox.schedule("c", "t", "T.", cron="30 1 * * *", timezone=NEW_YORK.key)
    assert rig.clock.until(timer.due) > 0


async def test_after_a_stop_under_retry_a_reminder_comes_alone(rig, agent):
    inbox = await rig.open(agent, AT_ONCE)
    await held(inbox, agent, "b")
    await inbox.push("c", "ci", "e1", "The build broke.")
    await inbox.schedule("c", "tea", "Tea.", after=60)
    attempt = await agent.next()
    assert (attempt.texts, await attempt.fold()) == (["Tea."], [])
    await attempt.end()
    await asyncio.sleep(60)
    assert ((await lane(inbox)).paused, await states(inbox, "b")) == (True, ["held"])
    assert len(agent.attempts) == 2
    with pytest.raises(NotResumable, match="A timer's turn has run"):
        await inbox.resume("c")


async def test_after_a_stop_under_hold_a_firing_waits_for_the_person(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent)
    await inbox.schedule("c", "tea", "Tea.", after=1)
    await asyncio.sleep(60)
    assert [(each.text, each.waiting_for) for each in (await lane(inbox)).queue] == [
        ("Tea.", "person")
    ]
    await inbox.release("c")
    assert (await agent.next()).texts == ["Tea."]


async def test_a_firing_never_runs_in_a_blocked_lane(rig, agent):
    async def cut_off():
        raise ConnectionError

    inbox = await rig.open(agent, AT_ONCE)
    await say(inbox, "a")
    attempt = await agent.next()
    with pytest.raises(ConnectionError):
        await attempt.do(lambda turn: turn.step("charge", cut_off, if_uncertain="block"))
    await attempt.end(ConnectionError())
    await inbox.schedule("c", "tea", "Tea.", after=1)
    await asyncio.sleep(60)
    assert ((await lane(inbox)).queue[0].waiting_for, len(agent.attempts)) == ("resolution", 1)


async def test_a_later_attempt_neither_moves_a_timer_nor_brings_it_back(rig, agent):
    async def plan(turn):
        await turn.unschedule("old")
        return [await turn.schedule(name, "Tea.", after=HOUR_S) for name in ("kept", "cancelled")]

    inbox = await rig.open(agent, AT_ONCE)
    await say(inbox, "a", lane="ann")
    first = await (attempt := await agent.next()).do(plan)
    await inbox.unschedule("c", "cancelled")
    old = await inbox.schedule("c", "old", "Set again.", after=2 * HOUR_S)
    await attempt.end(ValueError())
    assert await (await agent.next()).do(plan) == first
    assert ((await inbox.status("c")).timers, first[0].lane) == ([first[0], old], "ann")
    assert await code(attempt.turn.schedule("late", "From an ended attempt.", after=1)) == "stale"


async def test_delete_erases_the_timers(rig, rows):
    inbox = await rig.open(agent := Puppet(echo))
    await inbox.schedule("c", "tea", "Tea.", after=60)
    await inbox.delete("c")
    await asyncio.sleep(120)
    assert (agent.attempts, rows.count("timers")) == ([], 0)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({}, "exactly one"),
        ({"after": 1, "cron": "* * * * *"}, "exactly one"),
        ({"cron": "@daily"}, "five fields"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 30 2 *"}, "never fire"),
        ({"cron": "0 0 * * *", "timezone": "Mars/Olympus"}, "no time zone 'Mars/Olympus'"),
        ({"cron": "0 0 * * *", "timezone": "../etc/passwd"}, "no time zone"),
        ({"cron": "0 0 * * *", "timezone": "Europe"}, "no time zone"),
        ({"cron": 5}, "cron rule"),
        ({"at": datetime(2030, 1, 1)}, "has no time zone"),
        ({"at": "2030-01-01T09:00"}, "has no time zone"),
        ({"at": "tomorrow"}, "must be a time"),
        ({"at": datetime.max.replace(tzinfo=UTC)}, "out of range"),
        ({"after": -1}, "after"),
        ({"after": float("nan")}, "after"),
        ({"after": 1e300}, "after"),
        ({"after": timedelta(days=1)}, "after"),
        ({"after": 1, "timezone": "UTC"}, "goes with `cron`"),
    ],
)
@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_a_wrong_time_is_refused_by_name_and_stores_nothing(rig, wrong, cause):
    inbox = await rig.open()
    with pytest.raises(Invalid, match=cause):
        await inbox.schedule("c", "tea", "Tea.", **wrong)
    assert (await inbox.conversations()).items == []


async def test_a_conversation_has_at_most_a_thousand_timers_of_bounded_size(rig):
    inbox = await rig.open()
    await codes(*(inbox.schedule("c", f"t{n}", "T.", after=60) for n in range(1000)))
    with pytest.raises(QueueFull, match="1,000 timers"):
        await inbox.schedule("c", "more", "T.", after=60)
    await inbox.schedule("c", "t0", "Replaced.", after=30)
    assert len(await names(inbox)) == 1000
    with pytest.raises(TooLarge):
        for n in range(20):
            await inbox.schedule("d", f"t{n}", "x" * 1_000_000, after=60)


async def test_pending_timers_and_parked_turns_cost_no_commits(rig):
    async def asks(turn):
        await turn.ask("go", "Go on?", timeout=100 * HOUR_S)

    async def commits_in_three_minutes():
        seen = []
        rig.faults.watch = seen.append
        await asyncio.sleep(180)
        return len(seen)

    inbox = await rig.open(asks, AT_ONCE)
    await rig.clock.settle()
    idle = await commits_in_three_minutes()
    await inbox.schedule("d", "far", "Far.", after=100 * HOUR_S)
    await say(inbox, "a")
    await rig.clock.settle()
    await rig.shut(inbox)
    await rig.open(asks, AT_ONCE)
    await rig.clock.settle()
    assert await commits_in_three_minutes() <= idle + 2
