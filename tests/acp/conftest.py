from collections.abc import Iterator
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.acp.peers import DEADLINE_S, Scripted
from tests.support.server import Server
from turnlane import Inbox
from turnlane.agents.acp import adapt


@pytest.fixture
def scripted(tmp_path: Path) -> Scripted:
    return Scripted(tmp_path)


@pytest.fixture(scope="package")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One server for every test that does not kill it. Each test uses its own conversations."""
    with Server(tmp_path_factory.mktemp("acp"), "--agent", "tests.acp.peers:agent") as running:
        yield running


@pytest.fixture
def start(scripted, tmp_path):
    """Each use is a new inbox and a new agent process, on the same store."""

    @asynccontextmanager
    async def started(*flags, policy="attended", **options):
        async with (
            adapt(scripted.command(*flags), **options) as agent,
            Inbox(tmp_path / "chat.db", agent, policy=policy, grace=DEADLINE_S) as inbox,
        ):
            yield inbox

    return started
