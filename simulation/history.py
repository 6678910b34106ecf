"""Follows resets, summaries and rewinds, and says what a turn's history must and must not hold."""

from simulation.ledger import Conversation, Lane, Ledger, Promise, Turn
from turnlane.core.types import Item, Update

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise


class HistoryAudit:
    """One method for each type of update that matters, named after it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.check = ledger, ledger.check

    def conversation_reset(self, chat: Conversation, lane: Lane, update: Update) -> None:
        chat.summaries = []
        for turn in chat.turns.values():
            turn.is_before_reset = True

    def conversation_compacted(self, chat: Conversation, lane: Lane, update: Update) -> None:
        chat.summaries.append(update.position or 0)

    def conversation_rewound(self, chat: Conversation, lane: Lane, update: Update) -> None:
        request = ("rewind", chat.id, str(update.turn))
        asked = self.ledger.asked[request] > 0 or request in (chat.carried or ())
        self.check(asked, KEPT, "nobody rewound {}", update.turn)
        named = chat.turns[str(update.turn)]
        self.check(not named.is_before_reset, FIXED, "{} was rewound across a reset", named.id)
        chat.rewinds.append((named.entries[0].position, update.position or 0))
        for turn in chat.turns.values():
            is_over = turn.state not in ("running", "again")
            self.check(is_over, ONCE, "{} was {} at a rewind", turn.id, turn.state)
            turn.is_rewound |= int(turn.id[1:]) >= int(named.id[1:])


def summary_text(through: int) -> str:
    return f"summary through {through}"


def check_history(ledger: Ledger, chat: Conversation, own: Turn, items: list[Item]) -> None:
    """For a whole history, read while nothing happened in its conversation."""
    summary = items[0] if items and items[0].kind == "summary" else None
    through = int(summary.text.split()[-1]) if summary else 0
    _check_summary(ledger, chat, summary)
    shown = {item.position for item in items}
    for turn in chat.turns.values():
        said = {entry.position for entry in turn.entries if entry.kind != "event"}
        words = said | {turn.replied_at} - {0}
        events = {entry.position for entry in turn.entries} - said
        if turn is own or turn.is_before_reset:
            gone, kept = words | events, set()
        elif turn.is_rewound:
            gone, kept = words, {at for at in events if at > through and turn.state == "completed"}
        elif turn.state != "completed" or not turn.replied_at:
            continue
        elif turn.replied_at <= through:
            gone, kept = words | events, set()
        else:
            gone, kept = set(), words | events
        ledger.check(not gone & shown, FIXED, "{} of {} came back", gone & shown, turn.id)
        ledger.check(kept <= shown, KEPT, "{} of {} left the history", kept - shown, turn.id)


def _check_summary(ledger: Ledger, chat: Conversation, shown: Item | None) -> None:
    """It is the newest, but for any that a rewind has reached."""
    position = shown.position if shown else 0
    ledger.check(position in [0, *chat.summaries], FIXED, "the summary at {} came back", position)
    for later in (at for at in chat.summaries if at > position):
        is_reached = any(since < later < item for since, item in chat.rewinds)
        ledger.check(is_reached, KEPT, "the summary at {} was lost", later)
    for turn in chat.turns.values() if shown else ():
        rewound_at = min(
            (item for since, item in chat.rewinds if since <= turn.replied_at < item), default=0
        )
        is_covered = shown and 0 < turn.replied_at <= shown.meta["through"]
        stands_for_it = turn.is_rewound and is_covered and position < rewound_at
        ledger.check(not stands_for_it, FIXED, "a summary covers the rewound {}", turn.id)
