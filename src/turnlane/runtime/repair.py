"""Makes up for a commit whose answer was lost, and for a clock that was set back."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from turnlane.core.delivery.notes import Remember
from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.tables import CONVERSATIONS
from turnlane.core.policy import backoff
from turnlane.core.reads import views
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.committer import Committer
from turnlane.runtime.deliveries import Deliveries
from turnlane.runtime.feed import Feed
from turnlane.runtime.reader import Reader
from turnlane.runtime.recovering import Recoverer
from turnlane.runtime.seams import Ids
from turnlane.runtime.slots import Slots
from turnlane.runtime.tasks import Tasks

CLOCK_SLACK_S = 0.05


class Repairer:
    """It is told of each commit and each failure, and has a task only while there is work."""

    def __init__(
        self,
        committer: Committer,
        reader: Reader,
        ids: Ids,
        tasks: Tasks,
        feed: Feed,
        attempts: Attempts,
        deliveries: Deliveries,
        recoverer: Recoverer,
        slots: Slots,
        slot_freed: Callable[[], None],
    ) -> None:
        self._committer, self._reader, self._ids, self._tasks = committer, reader, ids, tasks
        self._feed, self._attempts, self._deliveries = feed, attempts, deliveries
        self._recoverer, self._slots, self._slot_freed = recoverer, slots, slot_freed
        self._task: asyncio.Task[None] | None = None
        self._in_doubt_since: float | None = None
        self._clock_went_back = False
        self._last_now = 0.0

    def committed(self, now: float) -> None:
        before, self._last_now = self._last_now, now
        if now < before - CLOCK_SLACK_S:
            self._clock_went_back = True
            self._start()

    def failed(self) -> None:
        # That commit may have started turns, so no more start until it is known which.
        self._slots.halts.add("doubt")
        if self._in_doubt_since is None:
            self._in_doubt_since = self._last_now
        self._start()

    def _start(self) -> None:
        if self._task is None or self._task.done():
            self._task = self._tasks.spawn(self._repair())

    async def _repair(self) -> None:
        while self._in_doubt_since is not None or self._clock_went_back:
            try:
                # Only a write shows that the store is back.
                await self._committer.keep_trying(
                    Remember(GLOBAL, "", "probe", Raw(b"%d" % self._ids.number()))
                )
            except ShuttingDown:
                return
            since, went_back = self._in_doubt_since, self._clock_went_back
            self._in_doubt_since, self._clock_went_back = None, False
            try:
                if since is not None:
                    await self._review(since)
                if went_back:
                    await self._recoverer.resettle()
            except ShuttingDown:
                return
            except StoreUnavailable:
                self._in_doubt_since = self._in_doubt_since if since is None else since
                self._clock_went_back |= went_back
                await asyncio.sleep(backoff(1))
        self._slots.halts.discard("doubt")
        self._slot_freed()

    async def _review(self, since: float) -> None:
        await self._attempts.review()
        await self._deliveries.review()
        for conversation in self._feed.watched:
            self._feed.poke(conversation)
        if self._feed.wants_summaries:
            for (doc,) in await self._reader.query("changed_conversations", since):
                self._feed.summarise(views.summary(CONVERSATIONS.decode(doc)))
