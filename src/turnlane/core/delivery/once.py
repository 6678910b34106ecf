"""Makes a door's command take effect once, however often its platform delivers it."""

from typing import Any, TypeVar

from turnlane.core.errors import Repeated
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import RECEIPTS, Need
from turnlane.core.records import ReceiptRow

T = TypeVar("T")


class Once(Command[T]):
    """Commit a command with a receipt for `key`, and refuse a repeat with `Repeated`."""

    scope: str
    key: str
    command: Command[T]

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return self.command.traits

    def size(self) -> int:
        return self.command.size()

    def finder(self) -> Need | None:
        return self.command.finder()

    def found(self, record: Any) -> None:
        self.command.found(record)
        self.conversation = self.command.conversation

    def needs(self) -> list[Need]:
        return [*self.command.needs(), (RECEIPTS, (self.scope, self.key))]

    def apply(self, state: State) -> T:
        if state.get(RECEIPTS, self.scope, self.key):
            raise Repeated(f"{self.key!r} has already had its effect.")
        result = self.command.apply(state)
        state.add(ReceiptRow(self.scope, self.key, state.now))
        return result
