"""One server for the tests that leave it running. Each has a conversation of its own."""

import uuid

import httpx
import pytest

from tests.http.watching import SCRIPTED
from tests.support.server import DEADLINE_S, Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), *SCRIPTED) as running:
        yield running


@pytest.fixture
def chat() -> str:
    return f"c-{uuid.uuid4().hex[:8]}"


@pytest.fixture
async def client(server):
    async with server.client() as connected:
        yield connected


@pytest.fixture
async def http(server):
    options = {"timeout": DEADLINE_S, "trust_env": False, "verify": False}
    async with httpx.AsyncClient(base_url=server.url, **options) as connected:
        yield connected
