"""A process that finds a newer format writes nothing more, says why, and gives its work up."""

import asyncio

import pytest

from tests.support.story import say
from turnlane import StoreUnavailable


def migrate(db, rows):
    rows.sql("UPDATE format SET version = 99" if "://" in db else "PRAGMA user_version = 99")


async def test_a_worker_stops_at_its_next_batch(rig, agent, rows, caplog):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "waiting", to="other")
    migrate(rig.db, rows)
    commits = len(rig.faults.commits)
    for _ in range(2):
        with pytest.raises(StoreUnavailable, match="format 99, newer"):
            await say(inbox, "b")
    await asyncio.sleep(30)
    assert (attempt.cancelled, len(agent.attempts), inbox.healthy) == (True, 1, False)
    await rig.shut(inbox)
    assert len(rig.faults.commits) == commits
    (said,) = [record.getMessage() for record in caplog.records]
    assert "Upgrade turnlane" in said


@pytest.mark.parametrize(
    "db", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)
async def test_an_idle_inbox_with_no_agent_finds_out_within_its_poll(rig, rows):
    inbox = await rig.open(deliver=None)
    migrate(rig.db, rows)
    await asyncio.sleep(1.1)
    assert not inbox.healthy
