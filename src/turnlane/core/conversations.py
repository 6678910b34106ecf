"""Commands on a whole conversation: its policy, Reset and Delete."""

from typing import Any, ClassVar

from turnlane.core import forecast, holding, lookups, subjects, transcript
from turnlane.core.command import Command
from turnlane.core.content import Content
from turnlane.core.model import Update
from turnlane.core.policy import Preset
from turnlane.core.records import MAIN, Lane, Seen
from turnlane.core.sending import erased_scope
from turnlane.core.state import State
from turnlane.core.tables import ALL, LANES, LANES_OF, RECEIPTS


class SetPolicy(Command[None]):
    """Set fields that have been checked. A preset first clears the conversation's overrides."""

    preset: Preset | None
    fields: dict[str, Any]

    def apply(self, state: State) -> None:
        state.scan(LANES_OF, (state.id,), "", ALL)
        conversation = state.conversation
        preset = self.preset or conversation.preset
        overrides = ({} if self.preset else conversation.overrides) | self.fields
        if state.exists and (preset, overrides) == (conversation.preset, conversation.overrides):
            return
        state.open()
        conversation.preset, conversation.overrides = preset, overrides
        state.policy_changed()
        state.log(Update("policy.changed"))
        for lane in state.known(LANES):
            if lane.live:
                lane.live.holds = state.rules.recovery == "hold"
            if lane.live or lane.lines:
                state.touch(lane)


class Reset(Command[None]):
    """Mark the transcript so that `history()` starts afresh."""

    def apply(self, state: State) -> None:
        state.must_exist()
        said = transcript.append(state, "reset", MAIN, None, Content())
        conversation = state.conversation
        conversation.reset_at_item, conversation.reset_at_turn = said.position, conversation.turns
        state.log(Update("conversation.reset", position=said.position))


class Delete(Command[None]):
    """Erase the conversation. Its counters, ids and subject routes stay, without content."""

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        state.must_exist()
        lanes = lookups.lanes(state)
        subjects.erase_all(state)
        for lane in lanes:
            if lane.live:
                holding.tell_to_end(state, lane, "stop")
                lane.live.erased, lane.live.asking = True, []
                state.touch(Lane(state.id, lane.name, lane.state, turn=lane.turn, live=lane.live))
            else:
                forget(state, lane)
        conversation = state.conversation
        conversation.closed, conversation.was_deleted = state.now, True
        conversation.unread, conversation.overrides = {}, {}
        conversation.door = conversation.preset = None
        conversation.items = conversation.reset_at_item = 0
        conversation.outbox_pending = conversation.outbox_failed = 0
        state.policy_changed()
        state.log(Update("conversation.deleted"))
        scope = erased_scope(state.id)
        receipt = RECEIPTS.encode(Seen(scope, "", state.now))
        state.sweep("erase_conversation", state.id, conversation.seq, scope, state.now, receipt)


def forget(state: State, lane: Lane) -> None:
    """Remove a lane of a deleted conversation."""
    forecast.recount(state, lane.state, "idle" if lane.name == MAIN else None)
    state.remove(LANES, state.id, lane.name)
    state.settled.pop(lane.name, None)


class Mark(Command[int]):
    """Returns the conversation's `seq` at this point in the order of commands."""

    def apply(self, state: State) -> int:
        return state.conversation.seq + len(state.updates)
