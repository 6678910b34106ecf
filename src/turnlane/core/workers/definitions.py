"""The policies that a worker stores when it starts, which every process then follows."""

from msgspec.structs import replace

from turnlane.core.errors import Invalid
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DEFINITIONS
from turnlane.core.records import Definitions


def must_know_agent(definitions: Definitions, name: str | None) -> None:
    """Raises `Invalid` for a name that no worker of this store has ever had."""
    if name is not None and name not in definitions.agents:
        known = ", ".join(map(repr, definitions.agents))
        raise Invalid(
            f"There is no agent {name!r:.60}. "
            + (f"Use one of {known}, or " if known else "First ")
            + "start a worker that has it among its `agents`."
        )


class Define(Command[None]):
    """Store the policies. Doors and agents that only other workers have are kept."""

    definitions: Definitions
    only_if_none: bool

    traits = Traits(alone=True)

    def apply(self, state: State) -> None:
        stored, new = state.get(DEFINITIONS, self.definitions.name), self.definitions
        if stored and self.only_if_none:
            new = replace(stored, doors=new.doors | stored.doors)
        elif stored:
            new = replace(new, doors=stored.doors | new.doors)
        new = replace(new, agents=sorted({*new.agents, *(stored.agents if stored else ())}))
        for rules in () if self.only_if_none else (new.inbox, *self.definitions.doors.values()):
            must_know_agent(new, rules.agent)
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
