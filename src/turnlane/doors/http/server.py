"""Runs the app on a port, until it is told to stop."""

import asyncio
import contextlib
import errno
import ipaddress
import os
import socket
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import uvicorn

from turnlane.core.errors import Invalid
from turnlane.doors.http.app import standalone

if TYPE_CHECKING:
    from turnlane.inbox import Inbox

BACKLOG = 2048
#: Longer than the idle time of common proxies and clients, so that they close first.
KEEP_ALIVE_S = 75
#: What a stalled upload or watcher gets once the inbox has shut down.
DRAIN_S = 1
#: What the handlers have in all, to notice that their connections are gone.
HANDLERS_S = 8


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Take the port. Raises `Invalid` if it cannot be had, or would be open to all."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Invalid(f"There is no host {host!r}. Give --host an address, as 127.0.0.1.") from None
    family, *_, address = min(found, key=lambda info: info[0] != socket.AF_INET)
    if not token and not ipaddress.ip_address(address[0]).is_loopback:
        raise Invalid(
            f"Anyone who reaches {host} could use this server. "
            "Set TURNLANE_TOKEN, or keep --host on loopback."
        )
    try:
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Invalid(
                f"Port {port} is in use. Stop what listens there, or choose another with --port."
            ) from None
        raise Invalid(
            f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """The address to give a browser."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the caller: watchers stay on through the inbox's grace period."""
        yield


_SERVING: "weakref.WeakKeyDictionary[_Server, socket.socket]" = weakref.WeakKeyDictionary()


def _let_go_of_sockets() -> None:
    """In a child that an agent forks. If it outlived a kill, it would keep the port taken."""
    for server, listener in list(_SERVING.items()):
        connections = list(server.server_state.connections)
        for each in (listener, *(c.transport.get_extra_info("socket") for c in connections)):
            # Replaced and not closed, since the socket's object still has its number.
            with contextlib.suppress(OSError, AttributeError), open(os.devnull, "rb") as null:
                os.dup2(null.fileno(), each.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_of_sockets)


@contextlib.asynccontextmanager
async def serving(
    inbox: "Inbox", listener: socket.socket, token: str | None
) -> AsyncIterator[asyncio.Task[None]]:
    """Answer requests inside the block. The task that it gives ends early only by a failure."""
    server = _Server(
        uvicorn.Config(
            standalone(inbox, token),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=HANDLERS_S,
        )
    )
    _SERVING[server] = listener
    task = asyncio.create_task(server.serve([listener]), name="http")
    try:
        yield task
    finally:
        server.should_exit = True
        await asyncio.wait([task], timeout=DRAIN_S)
        # A lost connection ends its handler in the ordinary way, where uvicorn would cancel it.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await task
