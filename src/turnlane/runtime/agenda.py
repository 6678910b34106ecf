"""Says when it is worth asking the store for one kind of due work."""

import asyncio
from collections.abc import Callable

#: Added to a timer, so that rounding cannot ring it just before its time.
MARGIN_S = 1e-5
#: How often a long wait compares itself with the wall clock.
LOOK_S = 30.0


class Agenda:
    """`backlog` is set while the store may hold some that is not started."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.backlog = True
        self._wake = wake
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = 0.0

    def ring(self) -> None:
        self.backlog = True
        self._wake()

    def ring_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        at = loop.time() + seconds + MARGIN_S
        if self._timer is None or at < self._rings_at:
            self.silence()
            self._timer, self._rings_at = loop.call_at(at, self._on_timer), at

    def _on_timer(self) -> None:
        self._timer = None
        self.ring()

    def silence(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def watch(self, due: float | None, now: float) -> None:
        """Take in a due time that a commit has stored."""
        if due is not None and due <= now:
            self.backlog = True
        elif due is not None:
            self.ring_in(due - now)


class WallAgenda(Agenda):
    """For waits of days. The loop's clock stands still while the machine sleeps, so this one also
    looks at the wall clock, which costs the store nothing.
    """

    def __init__(self, wake: Callable[[], None], wall: Callable[[], float]) -> None:
        super().__init__(wake)
        self._wall = wall
        self._due: float | None = None

    def ring_in(self, seconds: float) -> None:
        due = self._wall() + seconds
        self._due = due if self._due is None else min(self._due, due)
        super().ring_in(min(seconds, LOOK_S))

    def _on_timer(self) -> None:
        self._timer, due, self._due = None, self._due or 0.0, None
        if (left := due - self._wall()) > 0:
            self.ring_in(left)
        else:
            self.ring()
