"""The policies that a worker stores when it starts, which every process then follows."""

from msgspec.structs import replace

from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DEFINITIONS
from turnlane.core.records import Definitions


class Define(Command[None]):
    """Store the policies. Doors that only other workers have keep theirs."""

    definitions: Definitions
    only_if_none: bool

    traits = Traits(alone=True)

    def apply(self, state: State) -> None:
        stored, new = state.get(DEFINITIONS, self.definitions.name), self.definitions
        if stored and self.only_if_none:
            new = replace(stored, doors=new.doors | stored.doors)
        elif stored:
            new = replace(new, doors=stored.doors | new.doors)
        same = stored and (stored.inbox, stored.doors) == (new.inbox, new.doors)
        new = replace(new, settled=stored is None or bool(same and stored.settled))
        if new != stored:
            state.save(new)


class MarkSettled(Command[None]):
    """Record that every due time follows `definitions`, unless others have been stored since."""

    definitions: Definitions

    def apply(self, state: State) -> None:
        if state.get(DEFINITIONS, self.definitions.name) == self.definitions:
            state.save(replace(self.definitions, settled=True))
