"""What a cut turn leaves in the transcript: the text that it streamed, and its steps, clipped."""

from typing import Any

import msgspec

from turnlane.core.content import Content
from turnlane.core.history import payloads
from turnlane.core.limits import MIB
from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import ALL, FIRST_STEPS, LAST_STEPS, STEPS
from turnlane.core.reads import views
from turnlane.core.records import Step, TurnRow

#: A partial lists this many of a turn's first steps, and this many of its last.
FIRST, LAST = 900, 100
#: Inputs and results are kept up to this size in all. The steps past it are only named.
PARTIAL_BYTES = 8 * MIB
#: Beyond these, a sweep of a turn's steps or of its streamed text is slow.
QUICK_STEPS = 500
QUICK_CHARACTERS = 50_000


def of(state: State, turn: TurnRow) -> Content | None:
    """A cut turn's streamed text and steps, or `None` for a failed turn that has neither."""
    steps = _steps(state, turn)
    text = views.partial(state, turn)
    if turn.state == "failed" and not (text or steps):
        return None
    listed = [step for step in steps if step.state in ("done", "uncertain", "unknown")]
    whole = _within_budget(listed)
    data: dict[str, Any] = {"steps": [], "unfinished": []}
    described = for_each(lambda step: _describe(state, step, step.key in whole), listed)
    for step, description in zip(listed, described, strict=True):
        data["steps" if step.state == "done" else "unfinished"].append(description)
    if turn.steps > FIRST + LAST:
        data["clipped"] = True
    return Content(text, data=msgspec.Raw(msgspec.json.encode(data)))


def _steps(state: State, turn: TurnRow) -> list[Step]:
    scans = [(FIRST_STEPS, -1, min(turn.steps, FIRST))] if turn.steps else []
    scans += [(LAST_STEPS, ALL, LAST)] if turn.steps > FIRST else []
    for_each(lambda scan: state.scan(scan[0], (state.id, turn.number), *scan[1:]), scans)
    steps = [s for s in state.known(STEPS) if s.turn == turn.number and s.if_uncertain]
    return sorted(steps, key=lambda step: step.order)


def _within_budget(steps: list[Step]) -> set[str]:
    """The keys of the steps that are kept whole: each, in order, that still fits."""
    whole, room = set(), PARTIAL_BYTES
    for step in steps:
        if (size := sum(step.payloads.values())) <= room:
            whole.add(step.key)
            room -= size
    return whole


def _describe(state: State, step: Step, whole: bool) -> dict[str, Any]:
    description: dict[str, Any] = {"name": step.name}
    description["input"] = payloads.get(state, step, "input") if whole else step.input
    if step.state == "done":
        description["result"] = payloads.get(state, step, "result") if whole else step.result
    return description if whole else description | {"clipped": True}


def erase_chunks(state: State, turn: TurnRow, before_attempt: int) -> None:
    """Erase what the turn's earlier attempts have streamed."""
    if turn.streamed[0]:
        state.sweep("erase_streamed", state.id, turn.number, before_attempt)
        state.slow |= turn.streamed[1] > QUICK_CHARACTERS


def close_steps(state: State, turn: TurnRow) -> None:
    """The turn will never run again, so its steps' retention period begins."""
    if turn.steps:
        state.sweep("close_steps", state.id, turn.number, state.now)
        state.slow |= turn.steps > QUICK_STEPS
