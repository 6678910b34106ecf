"""Streams of updates. A watcher that falls behind loses its buffer and catches up by number."""

import asyncio
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.reads import updates as stored_updates
from turnlane.core.types import Summary, Update
from turnlane.runtime.reader import Reader
from turnlane.runtime.tasks import Tasks

T = TypeVar("T")

BUFFERED_UPDATES = 2048
BUFFERED_SUMMARIES = 50_000


class Watcher(Generic[T]):
    """An async iterator that is subscribed from the moment it is made, and ends at shutdown.

    Awaiting it waits until its starting point is fixed.
    """

    #: The number that it starts after.
    seq = 0

    def __init__(self, forget: Callable[[Any], None]) -> None:
        self._forget = forget
        self._changed = asyncio.Event()
        self._ended = False

    @property
    def ready(self) -> bool:
        """Whether the next item is already in hand."""
        raise NotImplementedError

    def end(self) -> None:
        """End the stream after what it has already taken in."""
        self._ended = True
        self._changed.set()

    async def aclose(self) -> None:
        self.end()
        self._forget(self)

    async def _start(self) -> Self:
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self._start().__await__()

    async def __aenter__(self) -> Self:
        return await self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        raise NotImplementedError

    async def _sleep(self) -> None:
        if self._ended:
            raise StopAsyncIteration
        self._changed.clear()
        await self._changed.wait()


class SummaryWatcher(Watcher[Summary]):
    """The latest summary of each conversation that changes. It ends if too far behind."""

    def __init__(self, forget: Callable[[Any], None]) -> None:
        super().__init__(forget)
        self._latest: dict[str, Summary] = {}

    @property
    def ready(self) -> bool:
        return bool(self._latest)

    def take(self, summary: Summary) -> None:
        if len(self._latest) >= BUFFERED_SUMMARIES:
            self.end()
        elif not self._ended:
            earlier = self._latest.get(summary.id)
            self._latest[summary.id] = earlier if earlier and earlier.seq > summary.seq else summary
            self._changed.set()

    async def __anext__(self) -> Summary:
        while not self._latest:
            await self._sleep()
        return self._latest.pop(next(iter(self._latest)))


class UpdateWatcher(Watcher[Update]):
    """One conversation's updates, each once and in order, with its streamed text.

    It starts `after` a number, or after the one that a future will give. `freshest` swaps an
    attempt's stored text for what its worker has, if that is this one.
    """

    def __init__(
        self,
        conversation: str,
        after: "int | asyncio.Future[int]",
        reader: Reader,
        tasks: Tasks,
        freshest: Callable[[Update], Update],
        forget: Callable[[Any], None],
    ) -> None:
        super().__init__(forget)
        self._reader, self._freshest = reader, freshest
        self.conversation = conversation
        self.seq = self._taken = after if isinstance(after, int) else 0
        self._buffer: deque[Update] = deque()
        self._behind, self._reading = True, False
        #: For each lane, the attempt that it is streaming and how much of that has been passed on.
        self._streams: dict[str | None, tuple[str | None, int | None, int]] = {}
        self._mark = None if isinstance(after, int) else after
        self._opening = tasks.spawn(self._open())

    async def _open(self) -> None:
        """Catch up at once, so that streamed text is taken in before anyone iterates."""
        with suppress(StoreUnavailable, ShuttingDown):  # its reader meets these again
            await self._catch_up()

    async def _start(self) -> Self:
        if not self._opening.done():
            await asyncio.wait([self._opening])
        await self._fix_start()
        return self

    async def _fix_start(self) -> None:
        if self._mark:
            try:
                seq = await asyncio.shield(self._mark)
            except (StoreUnavailable, ShuttingDown):
                seq = await self._reader.read(self.conversation, lambda s: s.conversation.seq)
            self.seq, self._taken, self._mark = seq, seq, None

    @property
    def ready(self) -> bool:
        return bool(self._buffer)

    def take(self, updates: list[Update]) -> None:
        """Take in what a commit has just stored."""
        fits = len(self._buffer) + len(updates) <= BUFFERED_UPDATES
        if self._behind or self._reading or not fits or updates[0].seq != self._taken + 1:
            self.fall_behind()
        else:
            self._buffer += updates
            self._taken += len(updates)
            self._changed.set()

    def take_delta(self, delta: Update) -> None:
        """Take in streamed text, leaving out what has been passed on already."""
        if self._behind or self._reading:
            return
        turn, attempt, passed = self._streams.get(delta.lane, (None, None, 0))
        passed = passed if (turn, attempt) == (delta.turn, delta.attempt) else 0
        offset, text = delta.offset or 0, delta.text or ""
        if offset > passed or len(self._buffer) >= 2 * BUFFERED_UPDATES:
            self.fall_behind()
        elif offset + len(text) > passed:
            if offset < passed:
                delta.offset, delta.text = passed, text[passed - offset :]
            self._streams[delta.lane] = (delta.turn, delta.attempt, offset + len(text))
            self._buffer.append(delta)
            self._changed.set()

    def fall_behind(self) -> None:
        """Have it read from the store before it goes on."""
        self._behind = True
        self._changed.set()

    async def __anext__(self) -> Update:
        if not self._opening.done():
            await asyncio.wait([self._opening])
        while not self._buffer:
            if self._behind and self._reader.is_open:
                await self._catch_up()
            else:
                await self._sleep()
        return self._buffer.popleft()

    async def _catch_up(self) -> None:
        """Read the next updates from the store."""
        await self._fix_start()
        self._behind, self._reading = False, True
        try:
            updates, streamed = await self._reader.read(
                self.conversation,
                lambda state: stored_updates.since(state, self._taken, self._streams),
            )
        except StoreUnavailable:
            self._behind = not self._ended
            await asyncio.sleep(0 if self._ended else 1)
            return
        except BaseException:
            self._behind = True
            raise
        finally:
            self._reading = False
        self._buffer += updates
        self._taken = (updates[-1].seq or 0) if updates else self._taken
        again, self._behind = self._behind or streamed is None, False
        for delta in streamed or ():
            self.take_delta(self._freshest(delta))
        self._behind |= again
        if streamed is None:
            await asyncio.sleep(0)  # SQLite's reads never yield, and there may be many more

    async def aclose(self) -> None:
        self._opening.cancel()
        self._behind = False
        self._buffer.clear()
        await super().aclose()
