"""The ready-made tools, called as a model would call them."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.agents import Puppet
from tests.support.story import say
from turnlane import Inbox, Invalid, Policy
from turnlane.tools import Jobs, Timers

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
FRIDAY_NOON = datetime(2030, 1, 4, 11, tzinfo=UTC)


def use(attempt, tool, /, **arguments):
    return attempt.do(lambda turn: next(t for t in turn.tools if t.name == tool).call(arguments))


@pytest.fixture
def worker():
    return Puppet()


@pytest.fixture
async def attempt(rig, agent, worker):
    rig.clock.set_by(rig.clock.until(FRIDAY_NOON) + 0.1)
    tools = [Timers(lambda turn: "Europe/Paris"), Jobs("worker")]
    await say(
        await rig.open(agent, Policy(window=0), agents={"worker": worker.run}, tools=tools), "a"
    )
    return await agent.next()


async def test_times_are_read_and_told_in_the_persons_zone(attempt):
    assert await use(attempt, "current_time") == "Friday 2030-01-04 12:00:00 (Europe/Paris)"
    await use(attempt, "set_timer", name="standup", text="Stand up.", cron="0 9 * * MON-FRI")
    await use(attempt, "set_timer", name="call", text="Call.", at="2030-01-04T18:00", cron=None)
    await use(attempt, "set_timer", name="tea", text="Tea.", after_seconds="90", at="")
    await use(attempt, "set_timer", name="far", text="Far.", at="2030-01-05", timezone="Asia/Tokyo")
    assert (await use(attempt, "list_timers")).splitlines() == [
        "'tea' fires on Friday 2030-01-04 12:01:30 (Europe/Paris): 'Tea.'",
        "'far' fires on Friday 2030-01-04 16:00:00 (Europe/Paris): 'Far.'",
        "'call' fires on Friday 2030-01-04 18:00:00 (Europe/Paris): 'Call.'",
        "'standup' fires on Monday 2030-01-07 09:00:00 (Europe/Paris), and then by the rule "
        "'0 9 * * MON-FRI': 'Stand up.'",
    ]
    assert await use(attempt, "cancel_timer", name="tea") == "The timer is cancelled."
    assert "No timer has that name" in await use(attempt, "cancel_timer", name="tea")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "exactly one"),
        ({"at": "at nine"}, "2030-01-31T09:00"),
        ({"cron": "daily"}, "five fields"),
        ({"after_seconds": 5, "timezone": "Paris"}, "no time zone 'Paris'"),
        ({"after_seconds": "soon"}, "after_seconds"),
        ({"after_seconds": 5, "conversation": "other"}, "unknown field `conversation`"),
    ],
)
async def test_a_wrong_call_is_explained_to_the_model_and_stores_nothing(attempt, arguments, cause):
    told = await use(attempt, "set_timer", name="t", text="T.", **arguments)
    assert (told.startswith("This call was refused"), cause in told) == (True, True), told
    assert await use(attempt, "list_timers") == "There are no timers."


async def test_a_job_is_started_and_awaited_and_can_only_tell_the_time(attempt, worker):
    started = await use(attempt, "start_job", name="dig", task="Dig.")
    await use(attempt, "start_job", name="dig", task="Dig elsewhere.")
    working, _ = await worker.next(), await worker.next()
    assert worker.read == [["Dig."], ["Dig elsewhere."]]
    assert [tool.name for tool in working.turn.tools] == ["current_time"]
    assert f"{started.split()[2]} (dig)" in await use(attempt, "await_job", job="dig")
    awaited = use(attempt, "await_job", job=started.split()[2])
    await working.end("Gold.")
    assert await awaited == "Outcome: completed.\nGold."


async def test_a_cancelled_job_starts_no_further_turn(attempt, agent, worker):
    job = (await use(attempt, "start_job", name="dig", task="Dig.")).split()[2]
    working = await worker.next()
    assert await use(attempt, "cancel_job", job=job) == "Outcome: cancelled."
    await attempt.end()
    await asyncio.sleep(60)
    assert (working.cancelled, len(agent.attempts)) == (True, 1)


async def test_another_conversations_timers_and_jobs_are_out_of_reach(attempt, agent, worker):
    await use(attempt, "set_timer", name="tea", text="Tea.", after_seconds=90)
    job = (await use(attempt, "start_job", name="dig", task="Dig.")).split()[2]
    working = await worker.next()
    await say(attempt.turn.inbox, "b", to="other")
    other = await agent.next()
    for tool in ("await_job", "cancel_job"):
        for id in (job, working.turn.conversation):
            assert "No job has that id" in await use(other, tool, job=id)
    await use(other, "cancel_timer", name="tea")
    assert (working.cancelled, "'tea'" in await use(attempt, "list_timers")) == (False, True)


def test_a_wrong_setting_is_refused_at_once(db):
    for wrong in (lambda: Timers("Paris"), lambda: Jobs(""), lambda: Inbox(db, tools=Timers())):
        with pytest.raises(Invalid):
            wrong()
    with pytest.raises(Invalid, match=r"Timers\(\)"):
        Inbox(db, tools=[Timers])
