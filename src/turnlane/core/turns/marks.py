"""Marks the calls that happen once in a turn, so that a later attempt does not repeat them."""

import msgspec

from turnlane.core.limits import to_json
from turnlane.core.machine.command import AttemptCommand
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import STEPS, Need
from turnlane.core.records import Lane, Step, TurnRow


class OnceInTurn(AttemptCommand[float | None]):
    """A call whose `key` is the same in every attempt. A repeat gets the first one's result."""

    key: str

    def needs(self) -> list[Need]:
        key = (self.conversation, self.owner.turn, self.key)
        return [*AttemptCommand.needs(self), (STEPS, key)]

    def apply(self, state: State) -> float | None:
        lane, _ = self.running_lane(state)
        turn = state.turn(lane.turn)
        if mark := state.get(STEPS, state.id, turn.number, self.key):
            first: float | None = msgspec.json.decode(mark.result)
            return first
        result = self.happen(state, lane, turn)
        turn.steps += 1
        mark = Step(state.id, turn.number, self.key, "", "done", turn.steps, turn.attempt)
        mark.result = msgspec.Raw(to_json(result))
        state.save(mark)
        state.save(turn)
        return result

    def happen(self, state: State, lane: Lane, turn: TurnRow) -> float | None:
        raise NotImplementedError
