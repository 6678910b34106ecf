"""What every command has in common."""

from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from turnlane.core.errors import Stale
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import LANES, TURNS, Need
from turnlane.core.records import Lane, Live

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

#: The "conversation" of commands about workers, doors and sources. No real id is empty.
GLOBAL = ""


def is_conversation(id: str) -> bool:
    """False for `GLOBAL` and for a worker's own lock, which begins with a slash."""
    return id[:1] not in ("", "/")


class Traits(Struct, frozen=True):
    """How a kind of command is batched. They are one value, so a wrapper cannot drop any."""

    #: It gets a batch to itself, because it changes rows that other commands may have loaded.
    alone: bool = False
    #: No other command of its conversation shares its commit.
    exclusive: bool = False
    #: It waits for no bulk work, and is decided even if its conversation's row is unreadable.
    unconditional: bool = False
    #: If it meets a fault, it is decided again with its bulk work left for later.
    essential: bool = False


class Command(Struct, Generic[T_co]):
    """A request to change one conversation. Its result is `T_co`."""

    conversation: str

    traits: ClassVar[Traits] = Traits()

    def size(self) -> int:
        """About how many bytes it will write, if that can be over 64 KiB."""
        return 0

    def finder(self) -> Need | None:
        """A row that may send the command to another conversation; see `found`."""
        return None

    def found(self, record: Any) -> None:
        """Settle `conversation`, given the `finder` row or `None`, before anything is locked."""

    def needs(self) -> list[Need]:
        """Rows to load up front. Leaving one out costs a round trip, and nothing else."""
        return []

    def apply(self, state: State) -> T_co:
        """Decide. A refusal is a `TurnlaneError`, and then nothing has changed."""
        raise NotImplementedError


class Load(Command[None]):
    """Only loads these rows, to learn whether the store can read them."""

    rows: list[Need]

    def needs(self) -> list[Need]:
        return self.rows

    def apply(self, state: State) -> None:
        return None


class LaneCommand(Command[T_co]):
    """A command about one lane."""

    lane: str

    def needs(self) -> list[Need]:
        return [(LANES, (self.conversation, self.lane))]


class AttemptCommand(Command[T_co]):
    """A command from a running agent, which is fenced by its exact attempt."""

    owner: Owner

    def needs(self) -> list[Need]:
        owner = self.owner
        return [(LANES, (self.conversation, owner.lane)), (TURNS, (self.conversation, owner.turn))]

    def held_lane(self, state: State) -> tuple[Lane, Live] | None:
        """The attempt's lane, or `None` once it has ended. One that is still exiting counts."""
        lane = state.lane(self.owner.lane)
        if lane.live and owner_of(lane) == self.owner:
            return lane, lane.live
        return None

    def running_lane(self, state: State) -> tuple[Lane, Live]:
        """Its lane, or `Stale` if the attempt has ended or has been told to."""
        held = self.held_lane(state)
        if held is None or held[1].ending:
            raise Stale("This attempt has been ended, and can store nothing more.")
        return held


def owner_of(lane: Lane) -> Owner:
    """The live attempt of a lane that has one."""
    assert lane.live
    return Owner(lane.conversation, lane.name, lane.turn, lane.live.attempt, lane.live.worker)
