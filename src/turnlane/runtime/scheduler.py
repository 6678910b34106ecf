"""Adds to each batch the turns and deliveries that are due, longest due first.

What is due is an indexed query. The flags and timers here only say when it is worth asking.
"""

import asyncio
import logging
from collections.abc import Callable

from turnlane.core.delivery.outbox import Dispatch
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.machine.state import Host, State
from turnlane.core.machine.tables import DESTINATIONS
from turnlane.core.records import Destination
from turnlane.core.turns.starting import Start
from turnlane.runtime.slots import Slots, TurnSlots
from turnlane.store.contract import Writing

log = logging.getLogger("turnlane")

STARTS_PER_BATCH = 256
#: Added to a timer, so that rounding cannot ring it just before its time.
MARGIN_S = 1e-5


class Agenda:
    """One kind of due work. `backlog` is set while the store may hold more than is in `due`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.backlog = True
        self._wake = wake
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = 0.0
        #: This batch's work, by conversation and name, with its due time.
        self.due: dict[tuple[str, str], float] = {}

    def ring(self) -> None:
        self.backlog = True
        self._wake()

    def ring_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        at = loop.time() + seconds + MARGIN_S
        if self._timer is None or at < self._rings_at:
            self.silence()
            self._timer, self._rings_at = loop.call_at(at, self._on_timer), at

    def _on_timer(self) -> None:
        self._timer = None
        self.ring()

    def silence(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def note(self, conversation: str, name: str, due: float | None, now: float) -> None:
        """Take in a due time that this batch has set."""
        if due is not None and due <= now:
            self.due[conversation, name] = due
        else:
            self.due.pop((conversation, name), None)

    def in_order(self) -> list[tuple[str, str]]:
        return sorted(self.due, key=self.due.__getitem__)


class Scheduler:
    """See `committer.Stage`."""

    def __init__(
        self, host: Host, turns: TurnSlots, deliveries: Slots, wake: Callable[[], None]
    ) -> None:
        self._host, self._turns, self._deliveries, self._wake = host, turns, deliveries, wake
        self.lanes, self.outbox = Agenda(wake), Agenda(wake)
        self._suspects: set[tuple[str, str]] = set()
        self._chosen: list[Decision] = []
        self._in_hand = False

    def ring(self) -> None:
        """Look at the store again."""
        self.lanes.backlog = self.outbox.backlog = True
        self._wake_if_able()

    def stop(self) -> None:
        self.lanes.silence()
        self.outbox.silence()

    def _slots(self) -> int:
        return min(self._turns.free, STARTS_PER_BATCH)

    def _room(self) -> int:
        return min(self._deliveries.free, STARTS_PER_BATCH) if self._host.doors else 0

    def _wake_if_able(self) -> None:
        if (self.lanes.backlog and self._slots() > 0) or (self.outbox.backlog and self._room() > 0):
            self._wake()

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        if self._in_hand:
            self.lanes.backlog = self.outbox.backlog = True  # the last batch was not committed
        self._in_hand = True
        self.lanes.due, self.outbox.due, self._suspects, self._chosen = {}, {}, set(), []
        if self.lanes.backlog and (slots := self._slots()) > 0:
            await self._gather_lanes(transaction, batch, slots)
        if self.outbox.backlog and (room := self._room()) > 0:
            self.outbox.backlog = False
            for door in sorted(self._host.doors):
                await self._gather_destinations(transaction, batch, door, room)

    async def _gather_lanes(self, transaction: Writing, batch: Batch, slots: int) -> None:
        now, self.lanes.backlog = batch.snapshot.now, False
        rows = await transaction.claim("due_lanes", now, int(not self._turns.suspects), slots)
        for conversation, name, due, suspect in rows:
            self.lanes.due[conversation, name] = due
            batch.expect(Start(conversation, name))
            if suspect:
                self._suspects.add((conversation, name))
        if len(rows) == slots:
            self.lanes.backlog = True
        else:
            for (due,) in await transaction.query("next_lane", now):
                self.lanes.ring_in(due - now)

    async def _gather_destinations(
        self, transaction: Writing, batch: Batch, door: str, room: int
    ) -> None:
        now = batch.snapshot.now
        rows = await transaction.claim("due_destinations", door, now, room)
        for conversation, key, due in rows:
            self.outbox.due[conversation, key] = due
            batch.expect(Dispatch(conversation, key))
        if len(rows) == room:
            self.outbox.backlog = True
        else:
            for (due,) in await transaction.query("next_destination", door, now):
                self.outbox.ring_in(due - now)

    def choose(self, batch: Batch) -> None:
        now = batch.snapshot.now
        for state in batch.changed():
            for lane in state.settled.values():
                self.lanes.note(state.id, lane.name, lane.due, now)
                if lane.suspect:
                    self._suspects.add((state.id, lane.name))
            for destination in self._destinations(state) if self._host.doors else ():
                self.outbox.note(state.id, destination.key, destination.due, now)
        lanes = self.lanes.in_order()
        if self._suspects:
            suspects = [key for key in lanes if key in self._suspects]
            passed = set(suspects[0 if self._turns.suspects else 1 :])
            lanes = [key for key in lanes if key not in passed]
        self._chosen += [batch.add(Start(*key)) for key in lanes[: self._slots()]]
        destinations = self.outbox.in_order()[: self._room()]
        self._chosen += [batch.add(Dispatch(*key)) for key in destinations]
        self.lanes.backlog |= len(lanes) > self._slots()
        self.outbox.backlog |= len(self.outbox.due) > len(destinations)

    def _destinations(self, state: State) -> list[Destination]:
        return [row for row in state.saved(DESTINATIONS) if row.door in self._host.doors]

    def committed(self, batch: Batch, scheduled: bool) -> None:
        """Set the timers for what the batch has left due."""
        now = batch.snapshot.now
        for state in batch.changed():
            for lane in state.settled.values():
                _watch(self.lanes, lane.due, now)
            for destination in self._destinations(state) if self._host.doors else ():
                _watch(self.outbox, destination.due, now)
        if scheduled:
            self._in_hand = False
            if error := next((d.error for d in self._chosen if d.error), None):
                log.error("Something that was due could not start", exc_info=error)
                self.lanes.ring_in(1.0)
                self.outbox.ring_in(1.0)
                return
        self._wake_if_able()


def _watch(agenda: Agenda, due: float | None, now: float) -> None:
    if due is None:
        return
    if due <= now:
        agenda.backlog = True
    else:
        agenda.ring_in(due - now)
