"""Holds the engine's own commands for a conversation that is set aside, until its next try."""

from turnlane.core.limits import MIB
from turnlane.core.machine.command import AttemptCommand
from turnlane.core.machine.effects import Owner
from turnlane.runtime.queue import Waiting

#: Past this, a command is refused and not kept, so its attempt ends in an error.
SHELF_BYTES = 256 * MIB


def owner_of(waiting: Waiting) -> Owner | None:
    return waiting.command.owner if isinstance(waiting.command, AttemptCommand) else None


class Shelf:
    def __init__(self) -> None:
        self._shelved: dict[str, list[Waiting]] = {}
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._shelved)

    def has_room_for(self, waiting: Waiting) -> bool:
        return self._size + waiting.size <= SHELF_BYTES

    def add(self, waiting: Waiting) -> None:
        shelved = self._shelved.setdefault(waiting.command.conversation, [])
        # Recovery finds the same work each time that it looks.
        if waiting.persistence != "shelved" or all(w.command != waiting.command for w in shelved):
            shelved.append(waiting)
            self._size += waiting.size

    def must_follow(self, waiting: Waiting) -> bool:
        """Whether an earlier command of its attempt is shelved. The attempt's end never waits."""
        shelved = self._shelved.get(waiting.command.conversation)
        if not shelved or waiting.command.traits.essential or not (owner := owner_of(waiting)):
            return False
        return any(owner_of(other) == owner for other in shelved)

    def remove(self, conversation: str, owner: Owner | None = None) -> list[Waiting]:
        """Take out a conversation's commands, or only those of one attempt."""
        shelved = self._shelved.pop(conversation, [])
        removed = [waiting for waiting in shelved if owner in (None, owner_of(waiting))]
        if left := [waiting for waiting in shelved if waiting not in removed]:
            self._shelved[conversation] = left
        self._size -= sum(waiting.size for waiting in removed)
        return removed

    def remove_all(self) -> list[Waiting]:
        return [waiting for id in list(self._shelved) for waiting in self.remove(id)]
