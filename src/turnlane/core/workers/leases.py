"""Workers' leases: joining a store, renewing, and expelling a worker that has gone silent."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import (
    ALL,
    ALL_WORKERS,
    WORKERS,
    Need,
)
from turnlane.core.records import Worker

#: The expiry of a worker that owns its whole store, and so needs no lease.
NEVER = 1e18
RENEWALS_PER_LEASE = 4
#: A renewal may commit after this transaction read the clock. One that is further ahead than
#: this means that the clock was set back.
SLACK_S = 1.0

StartKind = Literal["cold", "hand-over", "wait"]


def lease_key(worker: str) -> str:
    """The lock that a worker takes to renew or leave. It is its own, so it never waits for it."""
    return f"/lease/{worker}"


def all_workers(state: State) -> list[Worker]:
    state.scan(ALL_WORKERS, (), "", ALL)
    return state.known(WORKERS)


def _renewed(state: State, me: Worker, lease: float | None) -> Worker:
    now = state.now
    expires = NEVER if lease is None else now + lease
    return replace(me, started=now, renewed=now, connected=now, expires=expires)


def _is_ahead(state: State, worker: Worker) -> bool:
    """Whether the clock has been set back since the worker last renewed."""
    return worker.renewed > state.now + SLACK_S


class Join(Command[StartKind]):
    """Take a lease, or with `lease` `None` the whole store. Says what kind of start this is."""

    me: Worker
    lease: float | None

    def apply(self, state: State) -> StartKind:
        others = [worker for worker in all_workers(state) if worker.id != self.me.id]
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
    """Whether this worker may expel others, and the expired leases that it found, by worker."""

    may_judge: bool = False
    expired: dict[str, float] = {}


class Renew(Command[Standing]):
    """Extend the lease, or take it again. `broken` says that the last renewal failed.

    A worker may expel another only after being connected for a whole lease, because an outage
    that stopped its own renewals may have stopped theirs too.
    """

    me: Worker
    lease: float | None
    broken: bool = False

    def needs(self) -> list[Need]:
        return [(ALL_WORKERS, ("", ALL))]

    def apply(self, state: State) -> Standing:
        others = {worker.id: worker for worker in all_workers(state)}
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
        silent = [w.id for w in all_workers(state) if self.expired.get(w.id) == w.expires]
        for id in silent:
            state.remove(WORKERS, id)
        return silent


class Leave(Command[None]):
    """Give the lease up, and with it the worker's doors."""

    def apply(self, state: State) -> None:
        state.remove(WORKERS, state.host.worker)
