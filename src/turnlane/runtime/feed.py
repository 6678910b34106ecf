"""Passes each commit's updates to those who watch or wait on this worker."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from turnlane.core import views
from turnlane.core.effects import Owner
from turnlane.core.model import Summary, Update
from turnlane.core.records import Log
from turnlane.core.state import State, turn_number
from turnlane.runtime.watchers import SummaryWatcher, UpdateWatcher, Watcher

if TYPE_CHECKING:
    from turnlane.runtime.attempts import Attempt
    from turnlane.runtime.engine import Engine

#: The updates after which a turn's entries may be in another state.
_TURN_ENDS = frozenset({"turn.completed", "turn.interrupted", "turn.failed", "turn.retrying"})


class Feed:
    """Watchers are held weakly, so one that is dropped without being closed costs nothing."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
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
        watcher = UpdateWatcher(self._engine, conversation, after)
        self._watchers.setdefault(conversation, WeakSet()).add(watcher)
        if self.ended:
            watcher.end()
        return watcher

    def watch_all(self) -> SummaryWatcher:
        self._summaries.add(watcher := SummaryWatcher(self._engine))
        if self.ended:
            watcher.end()
        return watcher

    def forget(self, watcher: Watcher[Any]) -> None:
        if isinstance(watcher, UpdateWatcher):
            self._watchers.get(watcher.conversation, WeakSet()).discard(watcher)
        elif isinstance(watcher, SummaryWatcher):
            self._summaries.discard(watcher)

    @contextmanager
    def waiting(self, conversation: str, *ids: str) -> Iterator[asyncio.Event]:
        """An event that is set when one of these messages or turns may have changed."""
        stirred, waiters = asyncio.Event(), self._waiters.setdefault(conversation, {})
        for id in set(ids):
            waiters.setdefault(id, []).append(stirred)
        try:
            yield stirred
        finally:
            for id in set(ids):
                waiters[id].remove(stirred)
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

    def publish(self, state: State) -> None:
        """Pass on what a commit of this worker has stored."""
        if watchers := self._watchers.get(state.id):
            log = Log(state.id, state.conversation.seq, state.now, state.updates)
            updates = views.numbered(log)
            for watcher in watchers:
                watcher.take(updates)
        if waiters := self._waiters.get(state.id):
            for update in state.updates:
                id = update.turn if update.type in _TURN_ENDS else update.message
                for stirred in waiters.get(id or "", ()):
                    stirred.set()
            if not state.exists:
                self._stir_waiters(state.id)
        if self._summaries:
            self.summarise(views.summary(state.conversation))

    def summarise(self, summary: Summary) -> None:
        for watcher in self._summaries:
            watcher.take(summary)

    def stream(self, attempt: "Attempt", offset: int, text: str) -> None:
        if watchers := self._watchers.get(attempt.owner.conversation):
            for watcher in watchers:
                watcher.take_delta(attempt.delta(offset, text))

    def freshest(self, stored: Update) -> Update:
        """An attempt's streamed text. Its own worker has more of it than the store."""
        where = (stored.conversation or "", stored.lane or "", turn_number(stored.turn or ""))
        owner = Owner(*where, stored.attempt or 0, self._engine.host.worker)
        attempt = self._engine.attempts.live.get(owner)
        return attempt.delta() if attempt else stored

    def poke(self, conversation: str) -> None:
        """The conversation may have changed unseen, so have its watchers and waiters look."""
        for watcher in self._watchers.get(conversation, ()):
            watcher.fall_behind()
        self._stir_waiters(conversation)

    def _stir_waiters(self, conversation: str) -> None:
        for waiters in self._waiters.get(conversation, {}).values():
            for stirred in waiters:
                stirred.set()

    def end(self) -> None:
        self.ended = True
        for summaries in self._summaries:
            summaries.end()
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.end()
        for conversation in self._waiters:
            self._stir_waiters(conversation)
