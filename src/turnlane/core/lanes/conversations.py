"""Commands on a whole conversation: its policy, Reset and Delete."""

from typing import Any, ClassVar

from turnlane.core.content import Content
from turnlane.core.events import subjects
from turnlane.core.history import transcript
from turnlane.core.lanes import forecast, holding
from turnlane.core.lanes.sending import erased_scope
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, LANES, LANES_OF, RECEIPTS
from turnlane.core.policy import Preset
from turnlane.core.reads import lookups
from turnlane.core.records import MAIN, Lane, ReceiptRow
from turnlane.core.types import Update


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
    """ReadSeq the transcript so that `history()` starts afresh."""

    def apply(self, state: State) -> None:
        state.must_exist()
        item = transcript.append(state, "reset", MAIN, None, Content())
        conversation = state.conversation
        conversation.reset_at_item, conversation.reset_at_turn = item.position, conversation.turns
        state.log(Update("conversation.reset", position=item.position))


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
        receipt = RECEIPTS.encode(ReceiptRow(scope, "", state.now))
        state.sweep("erase_conversation", state.id, conversation.seq, scope, state.now, receipt)


def forget(state: State, lane: Lane) -> None:
    """Remove a lane of a deleted conversation."""
    forecast.recount(state, lane.state, "idle" if lane.name == MAIN else None)
    state.remove(LANES, state.id, lane.name)
    state.settled.pop(lane.name, None)


class ReadSeq(Command[int]):
    """Returns the conversation's `seq` at this point in the order of commands."""

    def apply(self, state: State) -> int:
        return state.conversation.seq + len(state.updates)
