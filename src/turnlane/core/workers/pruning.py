"""Removes what has outlived the retention period."""

from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State

#: The tables whose rows go once they have been closed for the retention period.
TABLES = (
    "entries",
    "updates",
    "outbox",
    "steps",
    "receipts",
    "subjects",
    "troubles",
    "conversations",
)


class Prune(Command[None]):
    """Remove up to `limit` of a table's rows that were closed before `cutoff`."""

    table: str
    cutoff: float
    limit: int

    traits = Traits(alone=True)

    def apply(self, state: State) -> None:
        state.sweep(f"prune_{self.table}", self.cutoff, self.limit)
        state.slow = True
