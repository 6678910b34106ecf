"""The private seam through which tests inject the clock, chance and store faults."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from turnlane.store.contract import Store


@dataclass
class Seams:
    """With no `now`, the store's own clock is used. Every timer is the event loop's."""

    now: Callable[[], float] | None = None
    random: Random = field(default_factory=Random)
    wrap_store: Callable[[Store], Store] = lambda store: store


class Ids:
    """Ids that grow with time, which keeps the store's writes together."""

    def __init__(self, seams: Seams) -> None:
        self._now = seams.now or time.time
        self._bits = seams.random.getrandbits
        self._last = 0

    def number(self) -> int:
        """Unique in this process. Should another's collide, that batch is decided again.

        Its steps are random, or two whose clock was set back would count through the same numbers.
        """
        chance = self._bits(10)
        self._last = max(self._last + 1 + chance, int(self._now() * 1e6) << 10 | chance)
        return self._last

    def text(self, prefix: str) -> str:
        return f"{prefix}{self.number():x}{self._bits(32):08x}"
