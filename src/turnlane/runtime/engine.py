"""Wires the runtime together: one store, one committer, and all that acts on its commits."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Raw

from turnlane.core import lookups, views
from turnlane.core.batch import Batch
from turnlane.core.command import GLOBAL, Command
from turnlane.core.conversations import Mark
from turnlane.core.doors import Remember
from turnlane.core.effects import Deliver, Effect, End, Launch, Render
from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.policy import Policy, backoff
from turnlane.core.records import Definitions
from turnlane.core.state import Host, Missing, Snapshot, State
from turnlane.core.tables import CONVERSATIONS, THE_DEFINITIONS, Need
from turnlane.runtime.attempts import Agent, Attempts
from turnlane.runtime.committer import Committer
from turnlane.runtime.door import Door, Doors
from turnlane.runtime.feed import Feed
from turnlane.runtime.measures import Gauges
from turnlane.runtime.membership import Membership
from turnlane.runtime.outbox import Deliverer, Deliveries
from turnlane.runtime.pruner import prune
from turnlane.runtime.relay import Relay
from turnlane.runtime.renders import Renderer, Renders
from turnlane.runtime.scheduler import Scheduler
from turnlane.runtime.seams import Ids, Seams
from turnlane.runtime.tasks import EXIT_S, Tasks, finish_within
from turnlane.store.contract import Row, Store, Writing
from turnlane.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from turnlane.inbox import Inbox

T = TypeVar("T")

#: How long a shutdown waits for the store to take its last commands.
LAST_COMMIT_S = 3.0
CLOCK_SLACK_S = 0.05


@dataclass(frozen=True)
class Settings:
    """An inbox's arguments, checked."""

    db: str
    agent: Agent | None
    policy: Policy
    concurrency: int
    grace: float
    lease: float
    deliver: Deliverer | None
    doors: Sequence[Door]
    renderers: Mapping[str, Renderer]
    retention: float
    seams: Seams


def _store_for(settings: Settings) -> Store:
    if settings.db.startswith(("postgresql://", "postgres://")):
        from turnlane.store.postgres import PostgresStore

        return PostgresStore(settings.db, settings.lease, settings.seams.now)
    return SqliteStore(Path(settings.db), settings.seams.now or time.time)


class Engine:
    """One opening of an inbox. It is the committer's `Stage`."""

    def __init__(self, inbox: "Inbox", settings: Settings) -> None:
        self.inbox, self.grace, self._settings = inbox, settings.grace, settings
        self.store = settings.seams.wrap_store(_store_for(settings))
        self.ids = Ids(settings.seams)
        jitter = settings.seams.random.random
        self.host = Host(self.ids.text("w"), self.ids.number, jitter, self._fetcher)
        self.host.renderers = set(settings.renderers)
        self.tasks = Tasks()
        self.committer = Committer(self.store, self.host, self)
        self.feed = Feed(self)
        self.gauges = Gauges(self)
        self.doors = Doors(self, settings.doors)
        self.renders = Renders(self, settings.renderers)
        self.attempts = Attempts(self, settings.agent, settings.concurrency)
        self.deliveries = Deliveries(self, settings.deliver)
        self.scheduler = Scheduler(self.host, self.attempts, self.deliveries, self.committer.wake)
        self.relay = Relay(self) if self.store.shared else None
        policies = {door.name: door.policy.rules for door in settings.doors}
        name, has_deliver = THE_DEFINITIONS[1][0], settings.deliver is not None
        definitions = Definitions(name, settings.policy.rules, policies, has_deliver)
        self.membership = Membership(self, definitions, settings.lease)
        self.is_open = self.is_admitting = False
        self._committing: asyncio.Task[None] | None = None
        self._shutdown: asyncio.Task[None] | None = None
        self._mending: asyncio.Task[None] | None = None
        self._in_doubt_since: float | None = None
        self._clock_went_back = False
        self._last_now = 0.0

    # Opening and closing

    async def open(self) -> None:
        await self.store.open()
        self.is_open = self.is_admitting = True
        self._committing = asyncio.create_task(self.committer.run())
        try:
            if self.relay:
                self.store.listen(self.relay.hear)
            await self.membership.join()
            await self.membership.claim_doors()
        except BaseException:
            await self.close()
            raise
        if self._settings.deliver:
            self.host.doors.add("")
        self.attempts.halts.discard("opening")
        self.scheduler.ring()
        self.tasks.spawn(prune(self, self._settings.retention))
        if self.relay:
            self.tasks.spawn(self.relay.follow_hints())
            self.tasks.spawn(self.relay.poll())

    async def shutdown(self) -> None:
        self.is_admitting = False
        self._shutdown = self._shutdown or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._shutdown)

    async def _shut_down(self) -> None:
        now = asyncio.get_running_loop().time
        deadline = now() + self.grace
        self.committer.try_now()
        await self.attempts.drain(self.grace)
        await self._store_the_rest()
        await self.deliveries.drain(max(deadline, now() + EXIT_S))
        await self.doors.stop()
        self.membership.leave()
        await self._store_the_rest()
        self.feed.end()

    async def _store_the_rest(self) -> None:
        self.committer.try_now()
        await finish_within([self.flush()], LAST_COMMIT_S)

    async def close(self) -> None:
        """Shut down and close the store. If this is cancelled, it closes without waiting."""
        try:
            await self.shutdown()
        finally:
            if self._shutdown:
                self._shutdown.cancel()
            self.committer.close()
            self.attempts.drop_all()
            self.scheduler.stop()
            self.feed.end()
            await asyncio.gather(self.tasks.cancel(), self.deliveries.stop(), self.doors.stop())
            if self._committing:
                await finish_within([self._committing], LAST_COMMIT_S)
                self._committing.cancel()
            self.is_open = False
            await self.store.close()

    # Commands and reads

    def admit(self, command: Command[T]) -> "asyncio.Future[T]":
        if not self.is_admitting:
            raise ShuttingDown("The inbox is shutting down. Try again once it is back.")
        return self.committer.submit(command)

    def flush(self) -> "asyncio.Future[int]":
        """Done once all of the engine's own commands so far have been stored."""
        return self.committer.tell(Mark(GLOBAL))

    async def read(self, conversation: str, lookup: Callable[[State], T]) -> T:
        """Run a lookup on one consistent view of the store."""
        self._must_be_open()
        snapshot = Snapshot(self.host)
        needs: list[Need] = [(CONVERSATIONS, (conversation,)), THE_DEFINITIONS]
        async with self.store.read() as view:
            snapshot.supply(needs, await view.load(needs))
            snapshot.now = view.now
            state = State(conversation, snapshot)
            while True:
                try:
                    return lookup(state)
                except Missing as lack:
                    needs = list(dict.fromkeys(lack.needs))
                snapshot.supply(needs, await view.load(needs))

    async def read_surely(self, conversation: str, lookup: Callable[[State], T]) -> T:
        """As `read`, but it waits out an outage, which is no fault of the agent that reads."""
        failures = 0
        while True:
            try:
                return await self.read(conversation, lookup)
            except StoreUnavailable:
                await asyncio.sleep(backoff(failures := failures + 1))

    async def query(self, name: str, *parameters: Any) -> list[Row]:
        self._must_be_open()
        async with self.store.read() as view:
            return await view.query(name, *parameters)

    def _must_be_open(self) -> None:
        if not self.is_open:
            raise ShuttingDown("The inbox is closed. Open it with `async with`.")

    def _fetcher(self, conversation: str, id: str) -> Callable[[], Awaitable[bytes]]:
        async def fetch() -> bytes:
            return (await self.read(conversation, partial(lookups.attachment, id=id)))[1]

        return fetch

    # The committer's stage

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        await self.scheduler.gather(transaction, batch)

    def choose(self, batch: Batch) -> None:
        self.scheduler.choose(batch)

    def hint(self, batch: Batch) -> bytes | None:
        return self.relay.hint(batch) if self.relay else None

    def committed(self, batch: Batch, scheduled: bool) -> None:
        for state in batch.changed():
            if state.updates:
                self.feed.publish(state)
                if not state.exists:
                    self.deliveries.cancel(state.id)
            for effect in state.effects:
                self._perform(effect)
        self.scheduler.committed(batch, scheduled)
        now, before = batch.snapshot.now, self._last_now
        self._last_now = now
        if now < before - CLOCK_SLACK_S:
            self._clock_went_back = True
            self._mend_soon()

    def _perform(self, effect: Effect) -> None:
        if isinstance(effect, Launch):
            self.attempts.launch(effect)
        elif isinstance(effect, Deliver):
            self.deliveries.start(effect)
        elif isinstance(effect, Render):
            self.renders.start(effect)
        elif effect.owner.worker != self.host.worker:
            return  # the relay has told its worker
        elif isinstance(effect, End):
            self.attempts.end(effect)
        else:
            self.attempts.answered(effect)

    def failed(self) -> None:
        # That commit may have started turns, so no more start until it is known which.
        self.attempts.halts.add("doubt")
        if self._in_doubt_since is None:
            self._in_doubt_since = self._last_now
        self._mend_soon()

    def _mend_soon(self) -> None:
        if self._mending is None or self._mending.done():
            self._mending = self.tasks.spawn(self._mend())

    async def _mend(self) -> None:
        """Make up for a commit whose answer was lost, or a clock that was set back."""
        while self._in_doubt_since is not None or self._clock_went_back:
            try:
                # Only a write shows that the store is back.
                await self.committer.insist(
                    Remember(GLOBAL, "", "probe", Raw(b"%d" % self.ids.number()))
                )
            except ShuttingDown:
                return
            since, went_back = self._in_doubt_since, self._clock_went_back
            self._in_doubt_since, self._clock_went_back = None, False
            try:
                if since is not None:
                    await self._review(since)
                if went_back:
                    await self.membership.resettle()
            except ShuttingDown:
                return
            except StoreUnavailable:
                self._in_doubt_since = self._in_doubt_since if since is None else since
                self._clock_went_back |= went_back
                await asyncio.sleep(backoff(1))
        self.attempts.halts.discard("doubt")
        self.scheduler.ring()

    async def _review(self, since: float) -> None:
        await self.attempts.review()
        await self.deliveries.review()
        for conversation in self.feed.watched:
            self.feed.poke(conversation)
        if self.feed.wants_summaries:
            for (doc,) in await self.query("changed_conversations", since):
                self.feed.summarise(views.summary(CONVERSATIONS.decode(doc)))
