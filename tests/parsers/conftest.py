"""Hypothesis calls a plain function many times, so a module's inbox runs in a thread."""

import pytest
from anyio.from_thread import start_blocking_portal

from turnlane import Inbox


async def agent(turn):
    if turn.text == "ask":
        return await turn.ask("go", "Go on?", ["yes", "no"])
    return "Done."


@pytest.fixture(scope="module")
def portal():
    with start_blocking_portal() as running:
        yield running


@pytest.fixture(scope="module")
def inbox(portal, tmp_path_factory):
    db = tmp_path_factory.mktemp("parsers") / "turnlane.db"
    with portal.wrap_async_context_manager(Inbox(db, agent, policy="attended")) as opened:
        yield opened
