"""Each module sets one system up for the work, in `start(db, handle)`.

That is an async context manager which gives a `Running`. With no handler it only admits.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from importlib import import_module

from bench.work import Handle, Send

POLL_S = 0.01  # for the peers that find their work by polling


@dataclass
class Running:
    send: Send
    #: How many messages the system's own store holds as not yet finished.
    unfinished: Callable[[], Awaitable[int]]


def start(system: str, db: str, handle: Handle | None) -> AbstractAsyncContextManager[Running]:
    """Import only that system, so that the others cost it no memory."""
    module = import_module(f"{__name__}.{system.lower()}")
    running: AbstractAsyncContextManager[Running] = module.start(db, handle)
    return running
