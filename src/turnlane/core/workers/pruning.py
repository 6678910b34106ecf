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
    """Remove up to `limit` of a table's rows that have been closed for `retention` seconds.

    That is by this transaction's clock, which may have been set back since the rows were counted.
    """

    table: str
    retention: float
    limit: int

    traits = Traits(alone=True)

    def apply(self, state: State) -> None:
        state.sweep(f"prune_{self.table}", state.now - self.retention, self.limit)
        state.slow = True
