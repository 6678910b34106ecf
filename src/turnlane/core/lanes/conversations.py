"""Commands on a whole conversation: its policy, and Reset."""

from typing import Any

from turnlane.core.content import Content
from turnlane.core.history import transcript
from turnlane.core.lanes import visiting
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import LANES, Need
from turnlane.core.policy import Preset
from turnlane.core.records import MAIN, VisitLanes
from turnlane.core.types import Update
from turnlane.core.workers.definitions import must_know_agent


class SetPolicy(Command[None]):
    """Set fields that have been checked. A preset first clears the conversation's overrides."""

    preset: Preset | None
    fields: dict[str, Any]

    def needs(self) -> list[Need]:
        return [(LANES, (self.conversation, MAIN))]

    def apply(self, state: State) -> None:
        conversation = state.conversation
        must_know_agent(state.snapshot.definitions, self.fields.get("agent"))
        preset = self.preset or conversation.preset
        overrides = ({} if self.preset else conversation.overrides) | self.fields
        if state.exists and (preset, overrides) == (conversation.preset, conversation.overrides):
            return
        state.open()
        conversation.preset, conversation.overrides = preset, overrides
        state.policy_changed()
        state.log(Update("policy.changed"))
        visiting.visit_all(state, VisitLanes("policy"))


class Reset(Command[None]):
    """Mark the transcript so that `history()` starts afresh."""

    def apply(self, state: State) -> None:
        state.must_exist()
        item = transcript.append(state, "reset", MAIN, None, Content())
        conversation = state.conversation
        conversation.reset_at_item, conversation.reset_at_turn = item.position, conversation.turns
        conversation.summary, conversation.window = 0, None
        conversation.told_of_forgetting = False
        state.log(Update("conversation.reset", position=item.position))


class ReadSeq(Command[int]):
    """Returns the conversation's `seq` at this point in the order of commands."""

    def apply(self, state: State) -> int:
        return state.conversation.seq + len(state.updates)
