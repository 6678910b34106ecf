"""Workers' leases, the doors that each one runs, and the policies that they store."""

from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlane.core import views
from turnlane.core.command import Command
from turnlane.core.model import DoorInfo, Overview, WorkerInfo
from turnlane.core.records import Definitions, DoorLease, Worker
from turnlane.core.state import State
from turnlane.core.tables import ALL, ALL_DOORS, ALL_WORKERS, DEFINITIONS, DOORS, WORKERS, Need

#: The expiry of a worker that owns its whole store, and so needs no lease.
NEVER = 1e18
RENEWALS_PER_LEASE = 4
#: A renewal may be stored after this transaction read the clock, but hardly this long after.
SLACK_S = 1.0

Start = Literal["cold", "hand-over", "wait"]


def lease_key(worker: str) -> str:
    """What a worker locks, in place of a conversation, to renew or leave. No other waits for it."""
    return f"/lease/{worker}"


def _workers(state: State) -> list[Worker]:
    state.scan(ALL_WORKERS, (), "", ALL)
    return state.known(WORKERS)


def _renewed(state: State, me: Worker, lease: float | None) -> Worker:
    now = state.now
    expires = NEVER if lease is None else now + lease
    return replace(me, started=now, renewed=now, connected=now, expires=expires)


def _is_ahead(state: State, worker: Worker) -> bool:
    """Whether the clock has been set back since the worker last renewed."""
    return worker.renewed > state.now + SLACK_S


class Join(Command[Start]):
    """Take a lease, or with `lease` `None` the whole store. Says what kind of start this is."""

    me: Worker
    lease: float | None

    def apply(self, state: State) -> Start:
        others = [worker for worker in _workers(state) if worker.id != self.me.id]
        for worker in others:
            if _is_ahead(state, worker):
                worker.expires -= worker.renewed - state.now
                worker.renewed = state.now
                state.save(worker)
        alive = [w for w in others if self.lease is not None and w.expires > state.now]
        running = [worker for worker in alive if worker.has_agent]
        if self.me.has_agent and running and not any(worker.ready for worker in running):
            return "wait"
        if not running and (self.me.has_agent or self.lease is None):
            for worker in others:
                if worker not in alive:
                    state.remove(WORKERS, worker.id)
        state.save(_renewed(state, self.me, self.lease))
        return "hand-over" if running else "cold"


class Standing(Struct):
    """Whether a worker may judge others, and the expiry of each whose lease it found run out."""

    may_judge: bool = False
    expired: dict[str, float] = {}


class Renew(Command[Standing]):
    """Extend the lease, or take it again. `broken` says that the last renewal failed.

    Only a worker that has been connected for a whole lease may judge another. What kept its own
    renewal away may have kept theirs away too.
    """

    me: Worker
    lease: float | None
    broken: bool = False

    def needs(self) -> list[Need]:
        return [(ALL_WORKERS, ("", ALL))]

    def apply(self, state: State) -> Standing:
        others = {worker.id: worker for worker in _workers(state)}
        stored, now, lease = others.pop(self.me.id, None), state.now, self.lease
        me = _renewed(state, self.me, lease)
        me.started = stored.started if stored else now
        if stored and lease and not self.broken and 0 <= now - stored.renewed < lease / 2:
            me.connected = stored.connected
        state.save(me)
        if lease is None or now - me.connected < lease:
            return Standing()
        silent = [w for w in others.values() if w.expires <= now or _is_ahead(state, w)]
        return Standing(True, {worker.id: worker.expires for worker in silent})


class Expel(Command[list[str]]):
    """Forget each of these workers unless it has renewed since. Returns those forgotten."""

    expired: dict[str, float]

    def apply(self, state: State) -> list[str]:
        silent = [w.id for w in _workers(state) if self.expired.get(w.id) == w.expires]
        for id in silent:
            state.remove(WORKERS, id)
        return silent


class Leave(Command[None]):
    """Give the lease up, and with it the worker's doors."""

    def apply(self, state: State) -> None:
        state.remove(WORKERS, state.host.worker)


class Define(Command[None]):
    """Store the policies. Doors that only other workers have keep theirs."""

    definitions: Definitions
    only_if_none: bool

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        stored, new = state.get(DEFINITIONS, self.definitions.name), self.definitions
        if stored and self.only_if_none:
            new = replace(stored, doors=new.doors | stored.doors)
        elif stored:
            new = replace(new, doors=stored.doors | new.doors)
        if new != stored:
            state.save(new)


class ClaimDoors(Command[list[str]]):
    """Take each of these doors that no known worker has. Returns those that this one holds."""

    names: list[str]

    def apply(self, state: State) -> list[str]:
        known = {worker.id for worker in _workers(state)}
        state.require([(DOORS, (name,)) for name in self.names])
        held = []
        for name in self.names:
            door = state.get(DOORS, name)
            if door is None or door.worker not in known:
                state.save(door := DoorLease(name, state.host.worker))
            if door.worker == state.host.worker:
                held.append(name)
        return held


class Report(Command[None]):
    """Say how a door that this worker holds is doing."""

    name: str
    state: str
    detail: str | None

    def apply(self, state: State) -> None:
        door = state.get(DOORS, self.name)
        report = DoorLease(self.name, state.host.worker, self.state, self.detail)
        if door and door.worker == report.worker and door != report:
            state.save(report)


def overview(state: State) -> Overview:
    workers = [w for w in _workers(state) if w.expires > state.now]
    alive = {worker.id for worker in workers}
    return Overview(
        [
            WorkerInfo(
                worker.id,
                worker.name,
                views.moment(worker.started),
                None if worker.expires == NEVER else views.moment(worker.expires),
            )
            for worker in workers
            if worker.has_agent
        ],
        [
            DoorInfo(door.name, door.worker, door.state, door.detail)
            if door.worker in alive
            else DoorInfo(door.name, None, "stopped", None)
            for door in state.scan(ALL_DOORS, (), "", ALL)
        ],
    )


class Prune(Command[None]):
    """Remove a small batch of what has been closed since before `cutoff`."""

    sweep: str
    cutoff: float
    limit: int

    alone: ClassVar[bool] = True

    def apply(self, state: State) -> None:
        state.sweep(self.sweep, self.cutoff, self.limit)
