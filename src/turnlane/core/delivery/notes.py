"""Notes: small values that a door keeps in the store, such as a cursor."""

from msgspec import Raw

from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import NOTES
from turnlane.core.records import Note


class Remember(Command[None]):
    """Store a door's note, or with no value remove it."""

    door: str
    key: str
    value: Raw | None

    def size(self) -> int:
        return len(self.value or b"")

    def apply(self, state: State) -> None:
        if self.value is None:
            state.remove(NOTES, self.door, self.key)
        else:
            state.save(Note(self.door, self.key, self.value))
