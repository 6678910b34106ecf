"""A step's input and result. A large one has a row of its own, which is loaded only when used."""

from msgspec import Raw

from turnlane.core.limits import KIB
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import PAYLOADS
from turnlane.core.records import NULL, Payload, Step
from turnlane.core.records.turns import StepPart

INLINE_BYTES = 4 * KIB


def put(state: State, step: Step, part: StepPart, value: Raw) -> None:
    """Set a part of a step, which the caller then saves."""
    step.payloads.pop(part, None)
    if len(value) > INLINE_BYTES:
        state.save(Payload(state.id, step.turn, step.key, part, value))
        step.payloads[part], value = len(value), NULL
    setattr(step, part, value)


def get(state: State, step: Step, part: StepPart) -> Raw:
    if part not in step.payloads:
        return step.input if part == "input" else step.result
    key = (state.id, step.turn, step.key, part)
    state.require([(PAYLOADS, key)], step.payloads[part])
    return state.one(PAYLOADS, *key).value
