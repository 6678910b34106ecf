"""Makes up for a commit whose answer was lost, and notices a clock that was set back."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from turnlane.core.delivery.notes import Remember
from turnlane.core.errors import StoreUnavailable
from turnlane.core.limits import CLOCK_SLACK_S
from turnlane.core.machine.command import GLOBAL
from turnlane.core.policy import backoff
from turnlane.core.reads import views
from turnlane.runtime import summaries
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.committer import Committer
from turnlane.runtime.deliveries import Deliveries
from turnlane.runtime.feed import Feed
from turnlane.runtime.reader import Reader
from turnlane.runtime.seams import Ids
from turnlane.runtime.slots import Slots
from turnlane.runtime.upkeep import Upkeep


class Repairer:
    """It is told of each commit and each failure. `wait` and `repair` run as a repeating task."""

    def __init__(
        self,
        committer: Committer,
        reader: Reader,
        ids: Ids,
        feed: Feed,
        attempts: Attempts,
        deliveries: Deliveries,
        slots: Slots,
        slot_freed: Callable[[], None],
        upkeep: Upkeep,
    ) -> None:
        self._committer, self._reader, self._ids, self._upkeep = committer, reader, ids, upkeep
        self._feed, self._attempts, self._deliveries = feed, attempts, deliveries
        self._slots, self._slot_freed = slots, slot_freed
        self._needed = asyncio.Event()
        self._in_doubt_since: float | None = None
        self._last_now = 0.0

    def committed(self, now: float) -> None:
        before, self._last_now = self._last_now, now
        if now < before - CLOCK_SLACK_S:
            self._upkeep.resettle_soon()

    def failed(self) -> None:
        # That commit may have started turns, so no more start until it is known which.
        self._slots.halts.add("doubt")
        if self._in_doubt_since is None:
            self._in_doubt_since = self._last_now
        self._needed.set()

    async def wait(self) -> None:
        await self._needed.wait()

    async def repair(self) -> None:
        self._needed.clear()
        # Only a write shows that the store is back.
        await self._committer.keep_trying(
            Remember(GLOBAL, "", "probe", Raw(b"%d" % self._ids.number()))
        )
        self._needed.clear()
        try:
            await self._review(self._in_doubt_since or 0.0)
        except StoreUnavailable:
            self._needed.set()
            await asyncio.sleep(backoff(1))
        if not self._needed.is_set():
            self._in_doubt_since = None
            self._slots.halts.discard("doubt")
            self._slot_freed()

    async def _review(self, since: float) -> None:
        await self._attempts.review()
        await self._deliveries.review()
        self._upkeep.take_up_soon()
        for conversation in self._feed.watched:
            self._feed.poke(conversation)
        if self._feed.wants_summaries:
            async for changed in summaries.changed_since(self._reader, since):
                self._feed.summarise(views.summary(changed))
