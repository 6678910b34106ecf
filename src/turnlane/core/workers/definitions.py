"""The policies that a worker stores when it starts, which every process then follows."""

from typing import ClassVar

from msgspec.structs import replace

from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DEFINITIONS
from turnlane.core.records import Definitions


class Define(Command[None]):
    """Store the policies. Doors that only other workers have keep theirs."""

    definitions: Definitions
    only_if_none: bool

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        stored, new = state.get(DEFINITIONS, self.definitions.name), self.definitions
        if stored and self.only_if_none:
            new = replace(stored, doors=new.doors | stored.doors)
        elif stored:
            new = replace(new, doors=stored.doors | new.doors)
        if new != stored:
            state.save(new)
