from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.acp.peers import Scripted
from tests.support.server import Server


@pytest.fixture
def scripted(tmp_path: Path) -> Scripted:
    return Scripted(tmp_path)


@pytest.fixture(scope="package")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """One server for every test that does not kill it. Each test uses its own conversations."""
    with Server(tmp_path_factory.mktemp("acp"), "--agent", "tests.acp.peers:agent") as running:
        yield running
