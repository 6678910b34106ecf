"""Steps: an intent is stored before a side effect, and its result after."""

import msgspec
from msgspec import Raw

from turnlane.core.errors import Invalid, NotFound, Stale
from turnlane.core.history import payloads
from turnlane.core.jobs import ids
from turnlane.core.limits import key_of
from turnlane.core.machine.command import AttemptCommand, Command
from turnlane.core.machine.state import State, is_number
from turnlane.core.machine.tables import STEPS, TURNS, Need
from turnlane.core.records import NULL, Step, TurnRow
from turnlane.core.turns import ending
from turnlane.core.types import IfUncertain, Resolution, Usage


class StepCommand(AttemptCommand[Step | None]):
    """A command about one run of a step: the attempt's call number `call`."""

    name: str
    call: int

    def needs(self) -> list[Need]:
        key = (self.conversation, self.owner.turn, key_of(self.name))
        return [*AttemptCommand.needs(self), (STEPS, key)]

    def stored(self, state: State) -> Step | None:
        return state.get(STEPS, state.id, self.owner.turn, key_of(self.name))

    def owns(self, step: Step) -> bool:
        return (step.attempt, step.call) == (self.owner.attempt, self.call)


class BeginStep(StepCommand):
    """Returns `None` if the step may run, or else its earlier run, finished or uncertain."""

    input: Raw
    if_uncertain: IfUncertain | None

    def size(self) -> int:
        return len(self.input)

    def apply(self, state: State) -> Step | None:
        lane, _ = self.running_lane(state)
        turn, earlier = state.turn(lane.turn), self.stored(state)
        if earlier and self.owns(earlier):
            return None
        if earlier and earlier.state == "done":
            input = payloads.get(state, earlier, "input")
            if input != self.input and msgspec.json.decode(input) != msgspec.json.decode(
                self.input
            ):
                raise Invalid(
                    f"The step {self.name!r} finished with another input. "
                    "Give each piece of work its own name."
                )
            return msgspec.structs.replace(earlier, result=payloads.get(state, earlier, "result"))
        if earlier and earlier.state != "not_done" and earlier.if_uncertain != "rerun":
            return earlier
        turn.steps += 1
        key = key_of(self.name)
        step = Step(state.id, turn.number, key, self.name, "flying", turn.steps, turn.attempt)
        step.call = self.call
        payloads.put(state, step, "input", self.input)
        default: IfUncertain = "block" if state.rules.recovery == "hold" else "raise"
        step.if_uncertain = self.if_uncertain or default
        turn.effects += step.if_uncertain != "rerun"
        if key not in turn.flying:
            turn.flying.append(key)
        state.save(step)
        state.save(turn)
        state.log(step.update("step.started", lane.name))
        return None


class EndStep(StepCommand):
    """Store a step's result, or with none that it had no effect.

    The attempt need not be live: a late outcome settles a step that is still unresolved.
    """

    result: Raw | None
    usage: Usage | None = None
    is_keyed: bool = False

    def size(self) -> int:
        return len(self.result or b"")

    def apply(self, state: State) -> None:
        step = self.stored(state)
        if step and self.owns(step) and step.state in ("flying", "uncertain"):
            outcome: Resolution = "not_done" if self.result is None else "done"
            _settle(state, state.turn(step.turn), step, outcome, self.result, "step.finished")
            step.is_keyed = self.is_keyed
            state.turn(step.turn).effects += self.is_keyed
            if self.usage:
                ending.add_usage(state, state.turn(step.turn), self.usage)


class Resolve(Command[None]):
    """A person says what became of an uncertain step. That starts nothing."""

    step: str
    outcome: Resolution
    result: Raw

    def size(self) -> int:
        return len(self.result)

    def apply(self, state: State) -> None:
        state.must_exist()
        own = self.step.removeprefix("s").removesuffix(ids.suffix_of(state.id))
        number, attempt, key = [*own.split(".", 2), "", ""][:3]
        known = is_number(number) and is_number(attempt)
        turn = state.get(TURNS, state.id, int(number)) if known else None
        step = state.get(STEPS, state.id, turn.number, key) if turn else None
        if turn is None or step is None:
            raise NotFound(f"There is no step {self.step!r} in {state.id!r}. Check its status.")
        lane = state.lane(turn.lane)
        if step.id != self.step or lane.turn != turn.number or key not in lane.uncertain:
            raise Stale(f"The step {self.step!r} is not waiting to be resolved. Check the status.")
        _settle(state, turn, step, self.outcome, self.result, "step.resolved")
        if self.outcome == "unknown" and turn.state != "failed":
            ending.fail(state, lane, turn, "The turn was given up: an action's outcome is unknown.")


def _settle(
    state: State, turn: TurnRow, step: Step, outcome: Resolution, result: Raw | None, type: str
) -> None:
    lane = state.lane(turn.lane)
    step.state = outcome
    payloads.put(state, step, "result", result if result and outcome == "done" else NULL)
    if turn.state == "completed" or lane.turn != turn.number:
        step.closed = state.now
    state.save(step)
    if step.key in turn.flying:
        turn.flying.remove(step.key)
    if outcome == "not_done" and step.if_uncertain != "rerun":
        turn.effects -= 1
    state.save(turn)
    if lane.turn == turn.number and step.key in lane.uncertain:
        lane.uncertain.remove(step.key)
        state.touch(lane)
    update = step.update(type, lane.name)
    update.outcome = outcome
    state.log(update)
