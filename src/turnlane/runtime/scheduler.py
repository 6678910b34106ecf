"""Adds to each batch the alarms, turns and deliveries that are due.

Conversations take turns for the slots, and within each the lane that has been due longest goes
first. What is due is an indexed query. The flags and timers here only say when it is worth asking.
"""

from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from operator import attrgetter

from msgspec import Struct

from turnlane.core.delivery.outbox import Dispatch
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.machine.state import Host, State
from turnlane.core.records import MAIN
from turnlane.core.turns.starting import FindDueLanes, Start
from turnlane.runtime.agenda import Agenda
from turnlane.runtime.alarms import Alarms
from turnlane.runtime.slots import Slots, TurnSlots
from turnlane.store.contract import Writing

STARTS_PER_BATCH = 128


class _DueLane(Struct):
    """A conversation's next lane. It has no `name` if its lanes could not be read."""

    ready: float
    served: float
    conversation: str
    name: str | None


class Scheduler:
    """See `transaction.Planner`."""

    def __init__(
        self,
        host: Host,
        turns: TurnSlots,
        deliveries: Slots,
        wake: Callable[[], None],
        wall: Callable[[], float],
    ) -> None:
        self._host, self._turns, self._deliveries, self._wake = host, turns, deliveries, wake
        self.lanes, self.outbox = Agenda(wake), Agenda(wake)
        self.alarms = Alarms(wake, wall)
        #: This batch's work: each conversation's next lane, the suspect lanes, and destinations.
        self._due: dict[str, _DueLane] = {}
        self._suspects: dict[tuple[str, str], float] = {}
        self._destinations: dict[tuple[str, str], float] = {}
        self._chosen: list[Decision] = []
        self._in_hand = False

    @property
    def left_lanes_due(self) -> bool:
        """Whether this batch has locked due lanes that it may not have started."""
        return self.lanes.backlog and bool(self._due or self._suspects)

    def ring(self, *, lanes: bool = True, outbox: bool = True, alarms: bool = True) -> None:
        """Look at the store again, for these kinds of work."""
        self.lanes.backlog |= lanes
        self.outbox.backlog |= outbox
        self.alarms.backlog |= alarms
        self._wake_if_able()

    def _forget_what_was_seen(self) -> None:
        self.lanes.backlog = self.outbox.backlog = self.alarms.backlog = True

    def stop(self) -> None:
        self.lanes.silence()
        self.outbox.silence()
        self.alarms.silence()

    def _slots(self) -> int:
        return min(self._turns.free, STARTS_PER_BATCH)

    def _room(self) -> int:
        return min(self._deliveries.free, STARTS_PER_BATCH) if self._host.doors else 0

    def _has_alarms(self) -> bool:
        """Only a worker fires them, and only once its cold start has held what it must."""
        return self.alarms.backlog and bool(self._host.agents) and not self._turns.halts

    def _wake_if_able(self) -> None:
        lanes = self.lanes.backlog and self._slots() > 0
        if lanes or (self.outbox.backlog and self._room() > 0) or self._has_alarms():
            self._wake()

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        if self._in_hand:
            self._forget_what_was_seen()  # the last batch was not committed
        self._in_hand = True
        self._due, self._suspects, self._destinations, self._chosen = {}, {}, {}, []
        if self._has_alarms():
            spare = 0 if self.lanes.backlog else self._slots()
            self._chosen += await self.alarms.gather(transaction, batch, spare)
        if self.lanes.backlog and (slots := self._slots()) > 0:
            self.lanes.backlog = False
            for agent in self._host.agents:
                await self._gather_lanes(transaction, batch, agent, slots)
        if self.outbox.backlog and (room := self._room()) > 0:
            self.outbox.backlog = False
            for door in sorted(self._host.doors):
                await self._gather_destinations(transaction, batch, door, room)

    async def _gather_lanes(
        self, transaction: Writing, batch: Batch, agent: str, slots: int
    ) -> None:
        now, with_suspect = batch.snapshot.now, int(not self._turns.suspects)
        # One more than can start, as the first may be a suspect that is not the longest due.
        rows = await transaction.claim("due_lanes", now, with_suspect, agent, slots + 1)
        for conversation, name, ready, served, suspect in rows:
            if suspect:
                self._suspects[conversation, name] = ready
            else:
                self._due[conversation] = _DueLane(ready, served, conversation, name)
            batch.expect(Start(conversation, name or MAIN))
        if len(rows) > slots:
            self.lanes.backlog = True
        else:
            (times,) = await transaction.query("next_due", now, agent)
            for due in times:
                self.lanes.watch(due, now)

    async def _gather_destinations(
        self, transaction: Writing, batch: Batch, door: str, room: int
    ) -> None:
        now = batch.snapshot.now
        rows = await transaction.claim("due_destinations", door, now, room)
        for conversation, key, due in rows:
            self._destinations[conversation, key] = due
            batch.expect(Dispatch(conversation, key))
        if len(rows) == room:
            self.outbox.backlog = True
        else:
            for (due,) in await transaction.query("next_destination", door, now):
                self.outbox.watch(due, now)

    def choose(self, batch: Batch) -> Iterator[None]:
        now, slots = batch.snapshot.now, self._slots()
        for state in batch.changed():
            self._take_in(state, now)
        lanes = list(self._due.values())
        if self._suspects and not self._turns.suspects:
            key = min(self._suspects, key=self._suspects.__getitem__)
            lanes.append(_DueLane(self._suspects[key], 0.0, *key))
        lanes.sort(key=attrgetter("ready", "served"))
        destinations = sorted(self._destinations, key=self._destinations.__getitem__)
        self.lanes.backlog |= len(lanes) > slots or bool(
            self._suspects and not self._turns.suspects
        )
        self.outbox.backlog |= len(destinations) > self._room()
        for lane in lanes[:slots]:
            conversation, name = lane.conversation, lane.name
            command = Start(conversation, name) if name else FindDueLanes(conversation, 1)
            self._chosen.append(batch.add(command))
        self._chosen += [batch.add(Dispatch(*key)) for key in destinations[: self._room()]]
        if self._chosen:
            yield
        if slots > len(lanes):
            yield from self._share(batch, [lane.conversation for lane in lanes], slots - len(lanes))

    def _take_in(self, state: State, now: float) -> None:
        """Replace what the index said of a conversation with what this batch has made of it."""
        id, conversation, free = state.id, state.conversation, not state.is_set_aside
        may_start = free and conversation.agent in self._host.agents
        if (
            conversation.due is not None
            and may_start
            and (ready := conversation.ready) is not None
            and ready <= now
        ):
            self._due[id] = _DueLane(ready, conversation.served, id, conversation.next_lane)
        elif self._due:
            self._due.pop(id, None)
        for lane in state.settled.values():
            if lane.retry or self._suspects:
                _note(
                    self._suspects,
                    (id, lane.name),
                    lane.due if lane.suspect and may_start else None,
                    now,
                )
        for row in state.rescheduled.values():
            if row.door in self._host.doors:
                _note(self._destinations, (id, row.key), row.due if free else None, now)

    def _share(self, batch: Batch, started: list[str], slots: int) -> Iterator[None]:
        """Give the slots that are left to conversations with more lanes due, in rotation."""
        now, states = batch.snapshot.now, filter(None, map(batch.state_of, dict.fromkeys(started)))
        more = [s.id for s in states if (due := s.conversation.due) is not None and due <= now]
        if more:
            found = [batch.add(FindDueLanes(id, -(-slots // len(more)))) for id in more]
            yield
            turns = [
                [Start(each.command.conversation, name) for name in each.result or ()]
                for each in found
            ]
            rotation = (start for round in zip_longest(*turns) for start in round if start)
            self._chosen += [*found, *map(batch.add, islice(rotation, slots))]
            yield

    def committed(self, batch: Batch, scheduled: bool) -> None:
        """Set the timers for what the batch has left due."""
        now = batch.snapshot.now
        for state in batch.changed():
            if state.conversation.due is not None:
                self.lanes.watch(state.conversation.ready, now)
            for lane in state.settled.values():
                if lane.retry and lane.suspect:
                    self.lanes.watch(lane.due, now)
            for destination in state.rescheduled.values():
                if destination.door in self._host.doors:
                    self.outbox.watch(destination.due, now)
            if state.alarm is not None and self._host.agents:
                self.alarms.watch(state.alarm, now)
        if scheduled:
            self._in_hand = False
            for decision in self._chosen:
                if decision.postponed or decision.error:
                    self._forget_what_was_seen()
        self._wake_if_able()


def _note(
    due: dict[tuple[str, str], float], key: tuple[str, str], at: float | None, now: float
) -> None:
    if at is not None and at <= now:
        due[key] = at
    else:
        due.pop(key, None)
