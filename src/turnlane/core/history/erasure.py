"""Delete: hides a conversation in one commit, and erases its rows in pieces.

Rows are found by their keys and not decoded, so a row that cannot be read is erased all the same.
"""

from typing import Any

from turnlane.core.delivery import outbox
from turnlane.core.errors import Unreadable
from turnlane.core.jobs import ids
from turnlane.core.lanes import forecast, holding
from turnlane.core.limits import MIB
from turnlane.core.machine.command import Command, Traits
from turnlane.core.machine.state import State, for_each
from turnlane.core.machine.tables import LANES, RECEIPTS, TROUBLES, Key
from turnlane.core.records import MAIN, Conversation, Erase, JobRow, Lane, ReceiptRow, Subject
from turnlane.core.records.jobs import Ended, Erased
from turnlane.core.types import Update

#: The tables in the order that they are erased, with a key that sorts before any of a conversation.
#: What could still run or go out comes first.
TABLES: dict[str, list[Any]] = {
    "timers": [""],
    "lanes": [""],
    "destinations": [""],
    "offers": ["", ""],
    "subjects": ["", ""],
    "entries": [""],
    "items": [-1],
    "turns": [-1],
    "chunks": [-1, -1, -1],
    "payloads": [-1, "", ""],
    "steps": [-1, ""],
    "questions": [-1, ""],
    "outbox": ["", -1],
    "updates": [-1],
    "jobs": [""],
}
ERASE_ROWS = 500
ERASE_BYTES = 8 * MIB
#: On a disk that is nearly full, a piece's own log must fit in the store's reserve.
ERASE_ROWS_WHEN_FULL = 25


def erased_scope(conversation: str) -> str:
    """Where the ids of a deleted conversation's messages are kept."""
    return f"/erased/{conversation}"


class Delete(Command[int]):
    """Erase the conversation, and have its jobs erased. Returns its new generation.

    Its counters, ids and subject routes stay, without content.
    """

    traits = Traits(exclusive=True, unconditional=True)

    def apply(self, state: State) -> int:
        old = state.conversation
        if any(isinstance(work, Erase) for work in old.bulk):
            return old.generation  # a repeat, which waits for the same erasure
        state.must_exist()
        if not (was_readable := state.is_readable):
            ((old.seq, old.turns),) = state.query("counters", state.id)
        state.conversation = Conversation(
            state.id, state.now, old.updated, old.seq, old.entries, old.turns, states={"idle": 1}
        )
        # It follows `seq`, so that it rises even if the old one could not be read.
        state.conversation.generation, state.is_readable = old.seq + 1, True
        state.policy_changed()
        state.remove(TROUBLES, state.id)
        work = Erase(old.seq, dict(TABLES))
        if old.job:
            work.report = (old.job.parent, old.job.outcome or "cancelled")
        elif ids.is_job(state.id) and not was_readable:
            work.report = (ids.stem(state.id), "cancelled")  # its root is all that is known
        if not erase_some(state, work):
            state.leave_pending(work)
        state.log(Update("conversation.deleted"))
        return state.conversation.generation


def erase_some(state: State, work: Erase) -> bool:
    """Erase a piece of what is left. True if that has finished it."""
    state.slow = state.may_use_reserve = True
    most = ERASE_ROWS_WHEN_FULL if state.host.is_short_of_space() else ERASE_ROWS

    def erasable(table: str) -> list[Key]:
        return state.query(f"erasable_{table}", state.id, *work.cursors[table], most)

    # Most conversations go in one piece, so the first asks about every table at once.
    tables = list(work.cursors) if work.cursors == TABLES else list(work.cursors)[:1]
    rows_left, bytes_left = most, ERASE_BYTES
    for table, rows in zip(tables, for_each(erasable, tables), strict=True):
        if table == "jobs" and rows and state.sweeps:
            break  # sweeps come last in a commit, and would erase the relays that it adds
        keys = []
        wanted = [row for row in rows if table != "updates" or row[0] <= work.seq]
        for *key, size in wanted:
            if rows_left <= 0 or bytes_left <= 0:
                break
            keys.append(key)
            rows_left, bytes_left = rows_left - 1, bytes_left - size
        if keys:
            _erase(state, table, work.cursors[table], keys)
            work.cursors[table] = keys[-1]
        if len(keys) < len(wanted) or len(keys) == most:
            break
        del work.cursors[table]
    if work.report and not (work.cursors or state.sweeps):
        parent, outcome = work.report
        outbox.relay(state, parent, Ended(outcome))
        work.report = None
    return not (work.cursors or work.report)


def _erase(state: State, table: str, after: list[Any], keys: list[list[Any]]) -> None:
    if table == "lanes":
        state.require([(LANES, (state.id, name)) for (name,) in keys])
        for (name,) in keys:
            _erase_lane(state, name)
    elif table == "jobs":
        for_each(lambda key: outbox.relay_destination(state, *key), keys)
        for (id,) in keys:
            state.save(JobRow(state.id, id))  # another Delete then sends its relay again
            outbox.relay(state, id, Erased())
    elif table == "subjects":
        for key, scope in keys:
            state.save(Subject(scope, key, state.id, MAIN, "none", erased=True, closed=state.now))
    else:
        if table == "entries":
            receipt = ReceiptRow(erased_scope(state.id), "", state.now)
            about = (receipt.scope, receipt.closed, RECEIPTS.encode(receipt))
            state.sweep("keep_erased_ids", state.id, *after, *keys[-1], *about)
        state.sweep(f"erase_{table}", state.id, *after, *keys[-1])


def _erase_lane(state: State, name: str) -> None:
    """A lane with a live attempt stays, blank, so that nothing starts there until that exits."""
    try:
        lane = state.get(LANES, state.id, name)
    except Unreadable:
        lane = None
    if lane is None or lane.live is None:
        state.remove(LANES, state.id, name)
        return
    blank = Lane(state.id, name, "idle" if name == MAIN else None, turn=lane.turn, live=lane.live)
    lane.live.erased = True
    holding.tell_to_end(state, blank, "stop")
    state.touch(blank)


def forget_lane(state: State, lane: Lane) -> None:
    """Remove a lane of a deleted conversation, once its attempt has exited."""
    forecast.recount(state, lane.state, "idle" if lane.name == MAIN else None)
    state.remove(LANES, state.id, lane.name)
    state.settled.pop(lane.name, None)
