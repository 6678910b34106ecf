"""Calls of a door's tools that wait for the worker that holds the door. Each runs at most once."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from turnlane.core.errors import QueueFull
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import NOTES, WORKERS
from turnlane.core.records import Note

T = TypeVar("T")

DOOR_CALLS = 64
_KEY = "calls"


class Call(Struct):
    """It may be taken until `take_by`, and is forgotten at `expires`."""

    id: str
    request: dict[str, Any]
    take_by: float
    expires: float
    state: Literal["posted", "taken", "done", "not_done", "lost"] = "posted"
    worker: str | None = None
    result: str = ""


_decode = msgspec.json.Decoder(dict[str, Call]).decode


def _calls(state: State, door: str) -> dict[str, Call]:
    note = state.get(NOTES, door, _KEY)
    return _decode(note.value) if note else {}


def _store(state: State, door: str, calls: dict[str, Call]) -> None:
    if live := {id: call for id, call in calls.items() if call.expires > state.now}:
        state.save(Note(door, _KEY, Raw(msgspec.json.encode(live))))
    else:
        state.remove(NOTES, door, _KEY)


def _can_take(state: State, call: Call) -> bool:
    return call.state == "posted" and call.take_by > state.now


def want_holder(state: State, door: str) -> bool:
    """Whether `TakeCalls` would take or forget anything."""
    return any(_can_take(state, c) or c.expires <= state.now for c in _calls(state, door).values())


def is_over(state: State, door: str, id: str) -> bool:
    """Whether there is nothing more to wait for."""
    call = _calls(state, door).get(id)
    if call and call.state == "taken":
        worker = state.get(WORKERS, call.worker)
        return call.expires <= state.now or worker is None or worker.expires <= state.now
    return not (call and _can_take(state, call))


class CallCommand(Command[T]):
    door: str


class AddCall(CallCommand[None]):
    """Raises `QueueFull`."""

    id: str
    request: dict[str, Any]
    take_s: float
    keep_s: float

    def apply(self, state: State) -> None:
        calls = _calls(state, self.door)
        if sum(call.expires > state.now for call in calls.values()) >= DOOR_CALLS:
            raise QueueFull(f"{DOOR_CALLS} tool calls already wait for {self.door}. Try again.")
        call = Call(self.id, self.request, state.now + self.take_s, state.now + self.keep_s)
        _store(state, self.door, calls | {self.id: call})


class TakeCalls(CallCommand[list[Call]]):
    """Returns the calls that this worker must now run."""

    def apply(self, state: State) -> list[Call]:
        calls = _calls(state, self.door)
        taken = [call for call in calls.values() if _can_take(state, call)]
        for call in taken:
            calls[call.id] = Call(call.id, {}, 0, call.expires, "taken", state.host.worker)
        _store(state, self.door, calls)
        return taken


class FinishCall(CallCommand[None]):
    """Store a call's outcome, if its caller still waits."""

    call: Call

    def apply(self, state: State) -> None:
        calls = _calls(state, self.door)
        if self.call.id in calls:
            calls[self.call.id] = msgspec.structs.replace(self.call, request={})
            _store(state, self.door, calls)


class CollectCall(CallCommand[Call | None]):
    """Remove a call and return it. One that was still `posted` will never run."""

    id: str

    def apply(self, state: State) -> Call | None:
        calls = _calls(state, self.door)
        call = calls.pop(self.id, None)
        _store(state, self.door, calls)
        return call
