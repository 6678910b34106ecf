"""Passes each commit's updates to those who watch or wait on this worker."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from turnlane.core.lanes.conversations import ReadSeq
from turnlane.core.machine.effects import Owner
from turnlane.core.machine.state import State, turn_number
from turnlane.core.reads import views
from turnlane.core.records import UpdateRow
from turnlane.core.types import Summary, Update
from turnlane.runtime.committer import Committer
from turnlane.runtime.reader import Reader
from turnlane.runtime.streaming import StreamedText
from turnlane.runtime.tasks import Tasks
from turnlane.runtime.watchers import SummaryWatcher, UpdateWatcher, Watcher

#: The updates after which a turn's entries may be in another state.
_TURN_ENDS = frozenset({"turn.completed", "turn.interrupted", "turn.failed", "turn.retrying"})


class Feed:
    """Watchers are held weakly, so one that is dropped without being closed costs nothing."""

    def __init__(self, worker: str, committer: Committer, reader: Reader, tasks: Tasks) -> None:
        self._worker, self._committer, self._reader, self._tasks = worker, committer, reader, tasks
        #: The text of each attempt that is streaming on this worker.
        self.streams: dict[Owner, StreamedText] = {}
        self._watchers: dict[str, WeakSet[UpdateWatcher]] = {}
        self._summaries: WeakSet[SummaryWatcher] = WeakSet()
        self._waiters: dict[str, dict[str, list[asyncio.Event]]] = {}
        self._tidy_at = 64
        self.ended = False

    # Subscribing

    def watch(self, conversation: str, after: int | None) -> UpdateWatcher:
        if len(self._watchers) >= self._tidy_at:
            self._watchers = {id: some for id, some in self._watchers.items() if some}
            self._tidy_at = 64 + 2 * len(self._watchers)
        # As a command, "now" falls between the caller's earlier commands and its later ones.
        start = self._committer.try_once(ReadSeq(conversation)) if after is None else after
        watcher = UpdateWatcher(
            conversation, start, self._reader, self._tasks, self._freshest, self._forget
        )
        self._watchers.setdefault(conversation, WeakSet()).add(watcher)
        if self.ended:
            watcher.end()
        return watcher

    def watch_all(self) -> SummaryWatcher:
        self._summaries.add(watcher := SummaryWatcher(self._forget))
        if self.ended:
            watcher.end()
        return watcher

    def _forget(self, watcher: Watcher[Any]) -> None:
        if isinstance(watcher, UpdateWatcher):
            self._watchers.get(watcher.conversation, WeakSet()).discard(watcher)
        elif isinstance(watcher, SummaryWatcher):
            self._summaries.discard(watcher)

    @contextmanager
    def waiting(self, conversation: str, *ids: str) -> Iterator[asyncio.Event]:
        """An event that is set when one of these messages, turns or jobs may have changed."""
        changed, waiters = asyncio.Event(), self._waiters.setdefault(conversation, {})
        for id in set(ids):
            waiters.setdefault(id, []).append(changed)
        try:
            yield changed
        finally:
            for id in set(ids):
                waiters[id].remove(changed)
                if not waiters[id]:
                    del waiters[id]
            if not waiters:
                del self._waiters[conversation]

    @property
    def watched(self) -> list[str]:
        """The conversations that someone here watches or waits on."""
        return list({id: None for id, some in self._watchers.items() if some} | self._waiters)

    @property
    def wants_summaries(self) -> bool:
        return bool(self._summaries)

    # Publishing

    def publish(self, states: list[State]) -> None:
        """Pass on what a commit of this worker has stored."""
        for state in states:
            if state.id in self._watchers or state.id in self._waiters:
                self._publish(state)
        for state in states if self._summaries else ():
            self.summarise(views.summary(state.conversation))

    def _publish(self, state: State) -> None:
        if watchers := self._watchers.get(state.id):
            log = UpdateRow(state.id, state.conversation.seq, state.now, state.updates)
            updates = views.numbered(log)
            for watcher in watchers:
                watcher.take(updates)
        if waiters := self._waiters.get(state.id):
            for update in state.updates:
                id = update.turn if update.type in _TURN_ENDS else update.message or update.job
                for changed in waiters.get(id or "", ()):
                    changed.set()
            if not state.exists or state.conversation.set_aside:
                self._wake_waiters(state.id)

    def summarise(self, summary: Summary) -> None:
        for watcher in self._summaries:
            watcher.take(summary)

    def stream(self, streamed: StreamedText, offset: int, text: str) -> None:
        if watchers := self._watchers.get(streamed.owner.conversation):
            for watcher in watchers:
                watcher.take_delta(streamed.delta(offset, text))

    def _freshest(self, stored: Update) -> Update:
        """An attempt's streamed text. Its own worker has more of it than the store."""
        where = (stored.conversation or "", stored.lane or "", turn_number(stored.turn or ""))
        owner = Owner(*where, stored.attempt or 0, self._worker)
        streamed = self.streams.get(owner)
        return streamed.delta() if streamed else stored

    def poke(self, conversation: str) -> None:
        """The conversation may have changed unseen, so have its watchers and waiters look."""
        for watcher in self._watchers.get(conversation, ()):
            watcher.fall_behind()
        self._wake_waiters(conversation)

    def _wake_waiters(self, conversation: str) -> None:
        for waiters in self._waiters.get(conversation, {}).values():
            for changed in waiters:
                changed.set()

    def end(self) -> None:
        self.ended = True
        for summaries in self._summaries:
            summaries.end()
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.end()
        for conversation in self._waiters:
            self._wake_waiters(conversation)
