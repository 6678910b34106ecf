"""Removes what has outlived the retention period."""

from typing import ClassVar

from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State


class Prune(Command[None]):
    """Remove a small batch of what has been closed since before `cutoff`."""

    sweep: str
    cutoff: float
    limit: int

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        state.sweep(self.sweep, self.cutoff, self.limit)
