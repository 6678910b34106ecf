"""A host and a loopback server, on virtual time: events stay unread until a test lets time pass."""

import asyncio
from collections.abc import AsyncIterator

import pytest

from tests.mcpl.host import Host
from tests.mcpl.server import Server
from tests.support.rig import Rig


@pytest.fixture
async def idle_host(rig: Rig) -> AsyncIterator[Host]:
    """A host that has not started, and its listening server."""
    host = Host(rig)
    host.server = await host.new_server()
    yield host
    await rig.close()
    await asyncio.gather(*(server.stop() for server in host.servers))


@pytest.fixture
async def host(idle_host: Host) -> Host:
    """A host whose source `s` has shaken hands and registered the channel `lobby`."""
    await idle_host.start()
    await idle_host.server.register("lobby")
    return idle_host


@pytest.fixture
def server(host: Host) -> Server:
    return host.server
