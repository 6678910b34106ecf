"""Holds back all that an attempt with a head start would show or store, until its window closes."""

import asyncio
from collections.abc import Callable

from turnlane.core.machine.effects import Owner
from turnlane.core.turns.head_start import CloseWindow
from turnlane.runtime.committer import Committer


class TooEarly(BaseException):
    """Ends a `rerun` step that has asked for an idempotency key. It runs again after the window."""


class Provisional:
    """The store closes the window, since a message may reach another worker at the last moment.

    `closed(text)` is then called with what has been streamed meanwhile.
    """

    def __init__(
        self, owner: Owner, seconds: float, committer: Committer, closed: Callable[[str], None]
    ) -> None:
        self._owner, self._committer, self._closed = owner, committer, closed
        self._pieces: list[str] = []
        self._is_over = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._until = self._loop.time() + seconds
        self._timer = self._loop.call_later(seconds, self._close)

    @property
    def is_open(self) -> bool:
        """By the clock too: a worker that was frozen past the window may have lost the lane."""
        return not self._is_over.is_set() and self._loop.time() < self._until

    def keep_back(self, text: str) -> None:
        self._pieces.append(text)

    async def wait(self) -> None:
        """Returns once the window has closed, or the attempt has been told to end."""
        await self._is_over.wait()

    def abandon(self) -> None:
        self._timer.cancel()
        self._is_over.set()

    def _close(self) -> None:
        closing = self._committer.keep_trying(CloseWindow(self._owner.conversation, self._owner))
        closing.add_done_callback(self._on_answer)

    def _on_answer(self, closing: "asyncio.Future[None]") -> None:
        """If it is refused, the attempt has been told to end, and is about to hear of that."""
        if not closing.exception() and not self._is_over.is_set():
            self._closed("".join(self._pieces))
            self._is_over.set()
