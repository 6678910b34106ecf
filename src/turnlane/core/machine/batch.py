"""Decides a batch of commands in order, and gathers what they change into one commit."""

from collections import defaultdict
from typing import Any

from turnlane.core.lanes import forecast
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import Missing, Snapshot, State
from turnlane.core.machine.tables import CONVERSATIONS, THE_DEFINITIONS, Conflict, Key, Need, Writes
from turnlane.core.records import UpdateRow

#: How often a conversation looks ahead in one batch. No rule's reads go deeper than this.
LOOK_AHEADS = 4


class Decision:
    """A command and what came of it: its `result`, or else the `error` that refused it."""

    __slots__ = ("command", "error", "result")

    def __init__(self, command: Command[Any]) -> None:
        self.command = command
        self.result: Any = None
        self.error: Exception | None = None


class _Commands:
    """The commands for one conversation, and how far they have been decided."""

    __slots__ = ("decided", "decisions", "state", "stops")

    def __init__(self) -> None:
        self.decisions: list[Decision] = []
        self.decided = self.stops = 0
        self.state: State | None = None


class Batch:
    """Add commands, then load what `advance` asks for until it asks for nothing."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._conversations: dict[str, _Commands] = {}
        self._undecided: dict[str, _Commands] = {}
        self._wanted: dict[Need, None] = {THE_DEFINITIONS: None}

    def add(self, command: Command[Any]) -> Decision:
        commands = self._conversations.get(command.conversation)
        if commands is None:
            commands = self._conversations[command.conversation] = _Commands()
        self._undecided[command.conversation] = commands
        self.expect(command)
        commands.decisions.append(decision := Decision(command))
        return decision

    def expect(self, command: Command[Any]) -> None:
        """Load what a command needs along with the rest, in case it is added later."""
        self._wanted[CONVERSATIONS, (command.conversation,)] = None
        for need in command.needs():
            self._wanted[need] = None

    def advance(self) -> list[Need]:
        """Decide all that can be decided, and return what must be loaded to go on."""
        if self._wanted:
            wanted = [need for need in self._wanted if need not in self.snapshot.docs]
            self._wanted = {}
            if wanted:
                return wanted
        missing: dict[Need, None] = {}
        for conversation, commands in list(self._undecided.items()):
            try:
                self._decide(conversation, commands)
                del self._undecided[conversation]
            except Missing as lack:
                missing.update(dict.fromkeys(lack.needs + self._look_ahead(conversation, commands)))
        return list(missing)

    def _look_ahead(self, conversation: str, commands: _Commands) -> list[Need]:
        """Try the commands that are still to come on a scratch state, to learn what they lack.

        Otherwise each of a conversation's commands could cost a round trip of its own.
        """
        commands.stops += 1
        needs: list[Need] = []
        scratch = None
        for decision in (
            commands.decisions[commands.decided + 1 :] if commands.stops <= LOOK_AHEADS else ()
        ):
            if scratch is None or scratch.revision:
                scratch = State(conversation, self.snapshot)
            try:
                decision.command.apply(scratch)
            except Missing as lack:
                needs += lack.needs
            except Exception:
                continue  # it is refused, or not, when its turn comes
        return needs

    def _decide(self, conversation: str, commands: _Commands) -> None:
        while commands.decided < len(commands.decisions):
            state = commands.state = commands.state or State(conversation, self.snapshot)
            decision = commands.decisions[commands.decided]
            revision = state.revision
            commands.decided += 1
            if decision.error:
                continue
            try:
                decision.result = decision.command.apply(state)
                if state.unsettled:
                    forecast.settle(state)
            except Conflict:
                raise
            except Exception as error:
                commands.decided -= 1
                if state.revision != revision:
                    # It stopped half-way, so its conversation is decided again from the store.
                    commands.state, commands.decided = None, 0
                if isinstance(error, Missing):
                    raise
                decision.error = error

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
        for state in self.changed():
            _number_updates(state)
            writes.sweeps += state.sweeps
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


def _number_updates(state: State) -> None:
    if state.updates:
        conversation = state.conversation
        conversation.seq += len(state.updates)
        conversation.updated = state.now
        state.save(conversation)
        state.add(UpdateRow(state.id, conversation.seq, state.now, state.updates))
