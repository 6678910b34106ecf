"""Builds the runtime's parts for one opening of an inbox, and starts and stops them in order.

Nothing in the runtime imports this module. Each part is handed the parts that it uses.
"""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from turnlane.core.delivery.outbox import RELAY_DOOR
from turnlane.core.machine.state import Host
from turnlane.core.machine.tables import THE_DEFINITIONS
from turnlane.core.policy import Rules
from turnlane.core.records import Definitions, Worker
from turnlane.runtime import attachments
from turnlane.runtime.attempt import Attempt, AttemptContext
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.committer import Committer
from turnlane.runtime.deliveries import DELIVERIES, Deliveries
from turnlane.runtime.doors import Doors
from turnlane.runtime.feed import Feed
from turnlane.runtime.measures import Gauges
from turnlane.runtime.membership import Membership
from turnlane.runtime.outgoing import Deliverer
from turnlane.runtime.peers import Peers
from turnlane.runtime.performer import Performer
from turnlane.runtime.pruner import Pruner
from turnlane.runtime.reader import Reader
from turnlane.runtime.recovering import Recoverer
from turnlane.runtime.rendering import Renderer, Renders
from turnlane.runtime.repair import Repairer
from turnlane.runtime.scheduler import Scheduler
from turnlane.runtime.seams import Ids, Seams
from turnlane.runtime.slots import Slots, TurnSlots
from turnlane.runtime.tasks import EXIT_S, LAST_COMMIT_S, Tasks, finish_within
from turnlane.runtime.troubles import Troubles
from turnlane.runtime.upkeep import Upkeep
from turnlane.store import is_postgres_url
from turnlane.store.contract import Store
from turnlane.store.sqlite.store import SqliteStore


@dataclass(frozen=True)
class Settings:
    """An inbox's arguments, checked."""

    db: str
    schema: str
    #: The names of its agents, with `""` for its own.
    agents: list[str]
    policy: Rules
    door_policies: dict[str, Rules]
    concurrency: int
    grace: float
    lease: float
    deliver: Deliverer | None
    renderers: Mapping[str, Renderer]
    retention: float
    seams: Seams

    @property
    def has_agent(self) -> bool:
        return bool(self.agents)


def _store_for(settings: Settings) -> Store:
    if is_postgres_url(settings.db):
        from turnlane.store.postgres.store import PostgresStore

        return PostgresStore(
            settings.db,
            settings.lease,
            settings.seams.now,
            is_worker=settings.has_agent,
            schema=settings.schema,
        )
    return SqliteStore(Path(settings.db), settings.seams.now or time.time)


class Engine:
    """One opening of an inbox. `run_agent` calls the agent for an attempt."""

    def __init__(
        self, settings: Settings, run_agent: Callable[[Attempt], Awaitable[object]]
    ) -> None:
        self._settings = settings
        self._store = store = settings.seams.wrap_store(_store_for(settings))
        self.ids = ids = Ids(settings.seams)
        self.host = host = Host(
            ids.text("w"),
            ids.number,
            settings.seams.random.random,
            lambda conversation, file: attachments.link(self.reader, conversation, file),
        )
        host.renderers, host.is_short_of_space = set(settings.renderers), store.is_short_of_space
        me = Worker(host.worker, f"{socket.gethostname()}:{os.getpid()}", 0, 0, settings.has_agent)
        host.agents = me.agents = settings.agents
        has_deliver = settings.deliver is not None
        definitions = Definitions(
            THE_DEFINITIONS[1][0], settings.policy, settings.door_policies, has_deliver
        )
        definitions.agents = [name for name in settings.agents if name]
        lease = settings.lease if store.shared else None

        self.tasks = tasks = Tasks()
        self.reader: Reader = Reader(store, host)
        self.committer = committer = Committer(store, host)
        reader = self.reader
        self.feed = feed = Feed(me.id, committer, reader, tasks)
        self.gauges = Gauges(reader, committer.tally)

        self._slots = slots = TurnSlots(settings.concurrency if settings.has_agent else 0)
        slots.halts.add("opening")
        delivery_slots, wall = Slots(DELIVERIES), settings.seams.now or time.time
        self._scheduler = scheduler = Scheduler(host, slots, delivery_slots, committer.wake, wall)
        ring = scheduler.ring

        self.doors = doors = Doors(host, committer, ring, settings.grace)
        troubles = Troubles(committer, tasks, ring)
        slot_freed = partial(ring, outbox=False, alarms=False)
        context = AttemptContext(committer, feed, slots, slot_freed, settings.grace)
        self._attempts = attempts = Attempts(me.id, context, reader, troubles, run_agent)
        self._deliveries = deliveries = Deliveries(
            me.id, committer, reader, delivery_slots, ring, doors, settings.deliver
        )
        renders = Renders(host, committer, reader, tasks, doors, settings.renderers)

        recoverer = Recoverer(committer, reader, deliveries, troubles)
        self._upkeep = upkeep = Upkeep(recoverer, tasks, shared=store.shared)
        self._repairer = repairer = Repairer(
            committer, reader, ids, feed, attempts, deliveries, slots, ring, upkeep
        )
        self._membership = membership = Membership(
            me, lease, definitions, committer, recoverer, doors, slots, ring
        )
        self._peers = None
        if store.shared:
            self._peers = Peers(
                me, committer, reader, feed, scheduler, attempts, renders, membership
            )
        self._performer = Performer(
            me.id,
            scheduler,
            feed,
            attempts,
            deliveries,
            renders,
            repairer,
            troubles,
            self._peers,
            self.give_up,
        )
        self._committing: asyncio.Task[None] | None = None
        self._shutdown: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self.reader.is_open

    @property
    def is_working(self) -> bool:
        """Whether an attempt is running, and not only waiting."""
        return self._slots.used > 0

    @property
    def ailment(self) -> str | None:
        """Why it is not healthy, or `None` if it is."""
        if self.committer.newer_format:
            return str(self.committer.newer_format)
        if not (self.committer.is_admitting and self.committer.healthy):
            return "The inbox is not open, or its last commit failed. See its log."
        down = [*self.tasks.down, *self._membership.tasks_down]
        return (
            f"The inbox's {down[0]} task has died, and is starting again. See its log."
            if down
            else None
        )

    def give_up(self) -> None:
        """Stop all work that could no longer be stored. Other workers take it over."""
        self._slots.halts.add("closing")
        self._attempts.drop_all()
        self._scheduler.stop()
        self._membership.stop()
        self._deliveries.stop_nowait()
        self.doors.hold([])
        self.tasks.cancel_nowait()
        self.feed.end()

    async def open(self) -> None:
        await self._store.open()
        self.reader.is_open = self.committer.is_admitting = True
        self._committing = Tasks().spawn(self.committer.run(self._performer), "committer")
        self.tasks.repeat("repair", self._repairer.wait, self._repairer.repair)
        try:
            if self._peers:
                self._store.listen(self._peers.hear)
            await self._membership.join()
            await self._membership.claim_doors()
            self.committer.is_opening = False
            await self._upkeep.start(resettle=self._membership.is_member)
        except BaseException:
            await self.close()
            raise
        if self._settings.deliver:
            self.host.doors.add("")
        if self._settings.has_agent:
            self.host.doors.add(RELAY_DOOR)
        self._slots.halts.discard("opening")
        self._scheduler.ring()
        pruner = Pruner(self.committer, self.reader, self._settings.retention)
        self.tasks.repeat("pruner", pruner.wait, pruner.prune)
        if self._peers:
            self._peers.start(self.tasks)

    async def shutdown(self) -> None:
        self.committer.is_admitting = False
        self._shutdown = self._shutdown or asyncio.create_task(self._shut_down())
        await asyncio.shield(self._shutdown)

    async def _shut_down(self) -> None:
        now = asyncio.get_running_loop().time
        deadline = now() + self._settings.grace
        self.committer.try_now()
        await self._attempts.drain()
        await self._store_the_rest()
        await self._deliveries.drain(max(deadline, now() + EXIT_S))
        await self.doors.stop()
        self._membership.leave()
        await self._store_the_rest()
        self.feed.end()

    async def _store_the_rest(self) -> None:
        self.committer.try_now()
        await finish_within([self.committer.flush()], LAST_COMMIT_S)

    async def close(self) -> None:
        """Shut down and close the store. If this is cancelled, it closes without waiting."""
        try:
            await self.shutdown()
        finally:
            if self._shutdown:
                self._shutdown.cancel()
            self.committer.close()
            self.give_up()
            await asyncio.gather(self.tasks.cancel(), self._deliveries.stop(), self.doors.stop())
            if self._committing:
                await finish_within([self._committing], LAST_COMMIT_S)
                self._committing.cancel()
            self.reader.is_open = False
            await self._store.close()
