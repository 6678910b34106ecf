"""The frameworks use threads and their own timers, so these tests run in real time."""

from contextlib import AsyncExitStack

import pytest

from tests.adapters.provider.server import Provider
from tests.adapters.script import STACKS
from turnlane import Inbox, Policy


@pytest.fixture(params=STACKS)
def stack(request):
    return request.param


@pytest.fixture
async def providers():
    """Closes the scripts' providers, and fails the test if any was sent a malformed request."""
    yield
    started, Provider.started = Provider.started, []
    for provider in started:
        await provider.close()
    assert [why for provider in started for why in provider.refused] == []


@pytest.fixture
async def serve(tmp_path, providers):
    """`await serve(agent)` opens an inbox that folds, and in which an error holds the turn.

    Opening another shuts the first down, as a deploy would.
    """
    async with AsyncExitStack() as opened:

        async def start(agent, doors=(), tools=(), agents=None, grace=1, **fields):
            await opened.aclose()
            policy = Policy("attended", **{"when_busy": "fold", "drain": "all", **fields})
            inbox = Inbox(
                tmp_path / "chat.db",
                agent,
                policy=policy,
                grace=grace,
                doors=doors,
                tools=tools,
                agents=agents,
            )
            return await opened.enter_async_context(inbox)

        yield start
