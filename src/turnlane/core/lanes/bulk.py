"""Bulk work: what a command could not finish in its own commit, and later commits go on with.

While a conversation has any, each of its commands is postponed and does a piece in its place. So
the work needs no owner, outlasts a restart, and is all or nothing to every other command.
"""

from typing import TypeVar

from turnlane.core.history import erasure, rewound
from turnlane.core.lanes import forecast, holding, visiting
from turnlane.core.limits import CLOCK_SLACK_S
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.records import BulkWork, ChangeMessages, MarkRewound, VisitLanes

T = TypeVar("T")


class FinishBulkWork(Command[T | None]):
    """Changes nothing itself. It returns `result` once the conversation has no bulk work left."""

    result: T | None = None

    def apply(self, state: State) -> T | None:
        return self.result


def is_pending(state: State) -> bool:
    """Whether there is bulk work. A clock that was set back makes some: resettling the lanes."""
    return bool(state.conversation.bulk) or _clock_was_set_back(state)


def _clock_was_set_back(state: State) -> bool:
    return state.conversation.updated > state.now + CLOCK_SLACK_S


def do_a_piece(state: State) -> None:
    conversation = state.conversation
    state.save_conversation()
    if _clock_was_set_back(state):
        conversation.updated = state.now
        if state.exists:
            conversation.bulk.append(VisitLanes("resettle"))
    # Visiting a lane may leave work of its own. That goes first, so that the list stays short.
    later, conversation.bulk = conversation.bulk, []
    while later and state.allowance and not conversation.bulk and _advance(state, later[0]):
        del later[0]
    conversation.bulk += later
    forecast.settle(state)
    forecast.find_next_lane(state)


def _advance(state: State, work: BulkWork) -> bool:
    if isinstance(work, ChangeMessages):
        return holding.change_some(state, work)
    if isinstance(work, VisitLanes):
        return visiting.visit_some(state, work)
    if isinstance(work, MarkRewound):
        return rewound.mark_some(state, work)
    return erasure.erase_some(state, work)
