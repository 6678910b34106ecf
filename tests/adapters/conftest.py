"""The frameworks use threads and their own timers, so these tests run in real time."""

from contextlib import AsyncExitStack

import pytest

from tests.adapters.script import FRAMEWORKS
from turnlane import Inbox, Policy


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.fixture
async def serve(tmp_path):
    """`await serve(agent)` opens an inbox that folds, and in which an error holds the turn.

    Opening another shuts the first down, as a deploy would.
    """
    async with AsyncExitStack() as stack:

        async def start(agent, doors=(), tools=(), agents=None, **fields):
            await stack.aclose()
            policy = Policy("attended", **{"when_busy": "fold", "drain": "all", **fields})
            inbox = Inbox(
                tmp_path / "chat.db",
                agent,
                policy=policy,
                grace=1,
                doors=doors,
                tools=tools,
                agents=agents,
            )
            return await stack.enter_async_context(inbox)

        yield start
