"""What a door needs beyond a person's commands: effects that happen once, notices and notes."""

from typing import Any, TypeVar

from msgspec import Raw

from turnlane.core import outbox
from turnlane.core.command import Command
from turnlane.core.errors import Repeated
from turnlane.core.records import Address, Note, Seen
from turnlane.core.state import State
from turnlane.core.tables import NOTES, RECEIPTS, Need

T = TypeVar("T")


class Once(Command[T]):
    """Commit a command with a receipt for `key`, and refuse a repeat with `Repeated`."""

    scope: str
    key: str
    command: Command[T]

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
        state.add(Seen(self.scope, self.key, state.now))
        return result


class Announce(Command[None]):
    """A door's own notice, which goes through the outbox and into no transcript."""

    lane: str
    address: Address
    text: str

    def apply(self, state: State) -> None:
        state.open()
        outbox.post(state, self.address, self.lane, "notice", text=self.text)


class Remember(Command[None]):
    """Store a door's note, or with no value remove it."""

    door: str
    key: str
    value: Raw | None

    def apply(self, state: State) -> None:
        if self.value is None:
            state.remove(NOTES, self.door, self.key)
        else:
            state.save(Note(self.door, self.key, self.value))
