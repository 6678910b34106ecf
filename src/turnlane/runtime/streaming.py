"""The text that one attempt streams: shown to watchers at once, and stored a little later."""

import asyncio
from collections.abc import Callable

from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import turn_id
from turnlane.core.records import Chunk
from turnlane.core.turns.running import Stream
from turnlane.core.types import Update

FLUSH_S = 0.2
#: As a share of `FLUSH_S`. Text waits at most this much longer than that for its flush.
BEAT_MARGIN = 0.1


class StreamedText:
    """Holds all of the attempt's text, and has at most one timed flush in flight."""

    def __init__(self, owner: Owner, store: Callable[[Stream], "asyncio.Future[None]"]) -> None:
        self.owner, self._store = owner, store
        self._pieces: list[str] = []
        self._length = self._flushed = self._full_chunks = 0
        self._timer: asyncio.TimerHandle | None = None
        self._flushing: asyncio.Future[None] | None = None

    def append(self, text: str) -> int:
        """Add text, and return its offset."""
        offset = self._length
        self._pieces.append(text)
        self._length += len(text)
        if self._timer is None:
            self._flush_later()
        return offset

    def delta(self, offset: int = 0, text: str | None = None) -> Update:
        """A piece of the text, as watchers get it: by default, all of it."""
        owner = self.owner
        update = Update("turn.delta", conversation=owner.conversation, lane=owner.lane)
        update.turn, update.attempt = turn_id(owner.turn), owner.attempt
        update.offset, update.text = offset, "".join(self._pieces) if text is None else text
        return update

    def close(self, *, keep: bool) -> None:
        """Stop flushing. With `keep`, store what is left, as the turn's partial."""
        if self._timer:
            self._timer.cancel()
        if keep:
            self._flush()

    def _flush_later(self) -> None:
        """Every attempt flushes on the same beat, so that they share a commit."""
        loop = asyncio.get_running_loop()
        # The margin keeps a timer that rings on its beat, or just before, from choosing it again.
        beat = int(loop.time() / FLUSH_S + BEAT_MARGIN) + 1
        self._timer = loop.call_at(beat * FLUSH_S, self._on_timer)

    def _on_timer(self) -> None:
        if self._flushing and not self._flushing.done():
            self._flush_later()
        else:
            self._timer = None
            self._flush()

    def _flush(self) -> None:
        if self._flushed < self._length:
            text, self._flushed = "".join(self._pieces[self._full_chunks :]), self._length
            self._pieces[self._full_chunks :] = [text]
            self._full_chunks += len(text) >= Chunk.FULL
            command = Stream(self.owner.conversation, self.owner, self._length - len(text), text)
            self._flushing = self._store(command)
