"""Checks that an attempt which a further message ended had shown nothing, and done nothing."""

from simulation.ledger import Conversation, Lane, Ledger, Promise, Turn
from turnlane.core.machine.state import turn_id
from turnlane.core.machine.tables import CHUNKS, Writes
from turnlane.core.types import Update

#: The updates of a turn that do not come from its agent.
_UNSEEN = ("turn.started", "message.read", "event.read")
RESTARTS = 3


class HeadStartAudit:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.check = ledger.check

    def written(self, writes: Writes) -> None:
        for chunk in writes.upserts.get(CHUNKS, ()):
            if turn := self.ledger.conversation(chunk.conversation).turns.get(turn_id(chunk.turn)):
                turn.shown = "its text"

    def follow(self, chat: Conversation, update: Update) -> None:
        if update.type not in _UNSEEN and (turn := chat.turns.get(str(update.turn))):
            turn.shown = update.type

    def message_queued(self, chat: Conversation, lane: Lane, update: Update) -> None:
        if self.ledger.has_head_starts and lane.turn and lane.live and not lane.turn.shown:
            lane.turn.is_overtaken = True

    def run_again(self, turn: Turn) -> None:
        """The turn starts another attempt, and no update has told of the last one's end."""
        self.check(not turn.shown, Promise.ONCE, "{} ran again after {}", turn.id, turn.shown)
        self.check(turn.attempt <= RESTARTS, Promise.MOVING, "{} keeps restarting", turn.id)
        turn.state, turn.first_attempt = "again", turn.attempt + 1
