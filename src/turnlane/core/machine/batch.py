"""Decides a batch of commands in order, and gathers what they change into one commit."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from turnlane.core.errors import TurnlaneError, Unreadable
from turnlane.core.jobs import children
from turnlane.core.lanes import bulk, forecast
from turnlane.core.machine.command import Command, Load
from turnlane.core.machine.state import Missing, Snapshot, State
from turnlane.core.machine.tables import CONVERSATIONS, THE_DEFINITIONS, Conflict, Key, Need, Writes
from turnlane.core.records import UpdateRow

#: How often a conversation looks ahead in one batch. No rule's reads go deeper than this.
LOOK_AHEADS = 4
#: A load that weighs more than this is heavy. A batch takes on one command's heavy loads whatever
#: they weigh, and others' up to `BATCH_WEIGHT` in all. See `Missing.weight`.
LIGHT_WEIGHT = 16
BATCH_WEIGHT = 1000
#: `advance` returns after about this many changes, so that other tasks can run.
SLICE_CHANGES = 1000
#: Trying a command counts as this many, since it costs time even if it changes nothing.
TRY_CHANGES = 4


class Decision(Struct, eq=False):
    """A command and what came of it: its `result`, its `error`, or that it is `postponed`."""

    command: Command[Any]
    #: It has had no effect, and must go in a later batch.
    postponed: bool = False
    result: Any = None
    error: Exception | None = None
    #: Later commits must finish its bulk work, or that of the piece which was done in its place.
    left_bulk_work: bool = False
    #: It is `essential` and has met a fault, so it does no bulk work.
    minimal: bool = False

    @property
    def is_fault(self) -> bool:
        """Whether its error is a broken row or rule, rather than a refusal."""
        return self.error is not None and _is_fault(self.error)


def _is_fault(error: Exception) -> bool:
    return isinstance(error, Unreadable) or not isinstance(error, TurnlaneError)


class _Commands(Struct):
    """The commands for one conversation, and how far they have been decided."""

    decisions: list[Decision] = []
    decided: int = 0
    stops: int = 0
    state: State | None = None
    #: The decision that is being made, and whether any added from now on are postponed.
    current: Decision | None = None
    closed: bool = False

    def postpone_from(self, index: int) -> None:
        self.closed = True
        for decision in self.decisions[index:]:
            decision.postponed, decision.error = True, None

    def start_again(self) -> None:
        self.state, self.decided = None, 0


class Batch:
    """Add commands, then load what `advance` asks for until it returns `None`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.decisions: list[Decision] = []
        self._expected: list[Command[Any]] = []
        self._conversations: dict[str, _Commands] = {}
        self._undecided: dict[str, _Commands] = {}
        self._wanted: dict[Need, None] = {THE_DEFINITIONS: None}
        self._missing: dict[Need, None] = {}
        self._stopped: dict[str, _Commands] = {}
        self._first_heavy: Decision | None = None
        self._weight = 0
        #: The changes made since `advance` last returned to let other tasks run.
        self.unpaused = 0

    def add(self, command: Command[Any]) -> Decision:
        commands = self._conversations.get(command.conversation)
        if commands is None:
            commands = self._conversations[command.conversation] = _Commands()
        self._undecided[command.conversation] = commands
        self._want(command)
        commands.decisions.append(decision := Decision(command, commands.closed))
        self.decisions.append(decision)
        return decision

    def expect(self, command: Command[Any]) -> None:
        """Load what a command needs along with the rest, in case it is added later."""
        self._expected.append(command)
        self._want(command)

    def beyond(self, count: int) -> list[Command[Any]]:
        """Whatever could have made it fail, apart from its first `count` commands."""
        added = [decision.command for decision in self.decisions[count:]]
        return added or [Load(each.conversation, each.needs()) for each in self._expected]

    def _want(self, command: Command[Any]) -> None:
        self._wanted[CONVERSATIONS, (command.conversation,)] = None
        for need in command.needs():
            self._wanted[need] = None

    def advance(self) -> list[Need] | None:
        """Decide more, and return what must be loaded to go on. An empty list asks for a pause."""
        if self._wanted:
            wanted = [need for need in self._wanted if need not in self.snapshot.docs]
            self._wanted = {}
            if wanted:
                return wanted
        for conversation in list(self._undecided):
            commands = self._undecided[conversation]
            if not self._decide_or_stop(conversation, commands):
                self.unpaused = 0
                return []
            del self._undecided[conversation]
        missing, self._missing = list(self._missing), {}
        self._undecided, self._stopped = self._stopped, {}
        return missing or None

    def state_of(self, conversation: str) -> State | None:
        commands = self._conversations.get(conversation)
        return commands.state if commands else None

    def _decide_or_stop(self, conversation: str, commands: _Commands) -> bool:
        """Decide a conversation's commands, or note what they lack. False for a pause."""
        while True:
            try:
                return self._decide(conversation, commands)
            except Missing as lack:
                if commands.current is None or self._takes_on(commands.current, lack.weight):
                    needs = lack.needs + self._look_ahead(conversation, commands)
                    self._missing.update(dict.fromkeys(needs))
                    self._stopped[conversation] = commands
                    return True
                commands.postpone_from(commands.decisions.index(commands.current))

    def _takes_on(self, decision: Decision, weight: int) -> bool:
        if weight <= LIGHT_WEIGHT:
            return True
        self._first_heavy = self._first_heavy or decision
        if decision is not self._first_heavy and self._weight + weight > BATCH_WEIGHT:
            return False
        self._weight += weight
        return True

    def _look_ahead(self, conversation: str, commands: _Commands) -> list[Need]:
        """Try the commands that are still to come on a scratch state, to learn what they lack.

        Otherwise each of a conversation's commands could cost a round trip of its own.
        """
        commands.stops += 1
        needs: list[Need] = []
        scratch = None
        ahead = commands.decisions[commands.decided + 1 :] if commands.stops <= LOOK_AHEADS else ()
        for decision in ahead:
            if decision.postponed:
                break
            self.unpaused += TRY_CHANGES
            if scratch is None or scratch.revision:
                scratch = State(conversation, self.snapshot)
            try:
                decision.command.apply(scratch)
            except Missing as lack:
                needs += lack.needs if lack.weight <= LIGHT_WEIGHT else ()
            except Exception:
                continue  # it is refused, or not, when its turn comes
        return needs

    def _decide(self, conversation: str, commands: _Commands) -> bool:
        while commands.decided < len(commands.decisions):
            if self.unpaused > SLICE_CHANGES:
                return False
            decision = commands.current = commands.decisions[commands.decided]
            if decision.error or decision.postponed:
                commands.decided += 1
                continue
            state = commands.state = commands.state or State(conversation, self.snapshot)
            revision = state.revision
            try:
                _apply(commands, decision, state)
                commands.decided += 1
            except Conflict:
                raise
            except Missing:
                if state.revision != revision:
                    commands.start_again()  # it stopped half-way
                raise
            except Exception as error:
                _refuse(commands, decision, error, half_way=state.revision != revision)
            finally:
                self.unpaused += TRY_CHANGES + state.revision - revision
        commands.current = None
        if commands.state and commands.state.settled:
            forecast.find_next_lane(commands.state)
        return True

    def changed(self) -> list[State]:
        """The conversations in which anything has happened."""
        return [t.state for t in self._conversations.values() if t.state and t.state.revision]

    def writes(self) -> Writes:
        """Number the updates, and return all that must be committed. Call it once."""
        writes = Writes()
        inserts: dict[Any, list[Any]] = defaultdict(list)
        # Two conversations may save one row that belongs to neither, such as a channel.
        upserts: dict[Any, dict[Key, Any]] = defaultdict(dict)
        deletes: dict[Any, list[Key]] = defaultdict(list)
        changed = self.changed()
        writes.may_use_reserve = all(state.may_use_reserve for state in changed)
        for state in changed:
            _number_updates(state)
            writes.sweeps += state.sweeps
            writes.slow |= state.slow
            for need, change in state.changes.items():
                if change == "upsert":
                    upserts[need[0]][need[1]] = state.rows[need]
                elif change == "insert":
                    inserts[need[0]].append(state.rows[need])
                else:
                    deletes[need[0]].append(need[1])
        writes.inserts, writes.deletes = dict(inserts), dict(deletes)
        writes.upserts = {table: list(rows.values()) for table, rows in upserts.items()}
        return writes


def _apply(commands: _Commands, decision: Decision, state: State) -> None:
    traits = decision.command.traits
    if state.fault and not traits.unconditional:
        state.must_be_readable()
    waits = bulk.is_pending(state) and not (traits.unconditional or decision.minimal)
    if waits or (traits.exclusive and state.revision):
        # A piece queries the store as it stands, so it must be the first change of its commit.
        if not state.revision:
            bulk.do_a_piece(state)
            decision.left_bulk_work = bool(state.conversation.bulk)
        commands.postpone_from(commands.decided)
        return
    if decision.minimal:
        state.allowance = 0
    pending = len(state.conversation.bulk)
    decision.result = decision.command.apply(state)
    if state.unsettled:
        forecast.settle(state)
    if (job := state.conversation.job) and state.revision and not decision.minimal:
        children.review(state, job)
    if left := state.conversation.bulk:
        decision.left_bulk_work = len(left) > pending or traits.exclusive
    if traits.exclusive:
        commands.postpone_from(commands.decided + 1)


def _refuse(commands: _Commands, decision: Decision, error: Exception, *, half_way: bool) -> None:
    if not _is_fault(error):
        decision.error = error
    elif decision.command.traits.essential and not decision.minimal:
        decision.minimal = True
    else:
        decision.error = error
        commands.postpone_from(commands.decided + 1)
    if half_way or _is_fault(error):
        commands.start_again()


def _number_updates(state: State) -> None:
    if state.updates:
        conversation = state.conversation
        conversation.seq += len(state.updates)
        conversation.updated = state.now
        state.save_conversation()
        state.add(UpdateRow(state.id, conversation.seq, state.now, state.updates))
