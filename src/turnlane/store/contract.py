"""What the runtime asks of a store. Every failure to reach it is `StoreUnavailable`.

A page that the database finds damaged is `Unreadable`, since other rows may be sound.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from turnlane.core.machine.tables import Need, Writes

Row = tuple[Any, ...]


class Reading(Protocol):
    """One consistent view of the store."""

    @property
    def now(self) -> float:
        """The store's clock, good once `lock` or `load` has returned."""

    async def load(self, needs: Sequence[Need]) -> list[Any]:
        """For each need in order: a row's `doc` or `None`, or a scan's `doc`s. No queries."""

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        """The rows of a statement in `queries.QUERIES`."""


class Writing(Reading, Protocol):
    """A transaction. It sees the latest of whatever it has locked, and rolls back if left."""

    async def lock(self, conversations: Collection[str]) -> None:
        """Wait for these conversations, in id order. Called once; there may be none.

        Raises `NewerFormat` if a later release has migrated the store.
        """

    async def claim(self, name: str, *parameters: Any) -> list[Row]:
        """As `query`, for rows that begin with a conversation, which it locks without waiting.

        Those that another writer has locked are passed over. The last parameter is the limit.
        """

    async def commit(self, writes: Writes, hint: bytes | None = None) -> None:
        """Make `writes` durable, and pass `hint` to every listener.

        Raises `Conflict` or `DoesNotFit` if nothing was written, because of the data or for want
        of space. After `StoreUnavailable` the commit may or may not have happened.
        """


class Store(Protocol):
    """A database. Unless it is `shared`, one `write` is open at a time. Reads run beside them."""

    #: Other processes may write to it too.
    shared: bool

    async def open(self) -> None:
        """Connect and migrate. A store that is locked, corrupt or newer is left untouched."""

    async def close(self) -> None: ...

    def read(self) -> AbstractAsyncContextManager[Reading]: ...

    def write(self) -> AbstractAsyncContextManager[Writing]: ...

    def is_short_of_space(self) -> bool:
        """Whether the disk is nearly full, where the store can tell."""

    def listen(self, callback: Callable[[bytes], None]) -> None:
        """Have hints passed to `callback`. Any of them may be lost."""
