"""One run: a storm of commands and faults, then a calm in which everything must finish."""

import asyncio
import contextvars
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any
from unittest import mock

from simulation import calm
from simulation.agents import Agents
from simulation.audit import Audit
from simulation.callers import MIX
from simulation.damage import Damage
from simulation.ledger import Ledger, Promise
from simulation.loop import Loop, Process, Stuck
from simulation.saving import check_saved
from simulation.store import Disk
from simulation.weather import VICTIM, Weather
from simulation.workers import Worker
from turnlane.core.history import erasure
from turnlane.core.lanes import visiting
from turnlane.core.machine import state
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.machine.command import Command
from turnlane.core.machine.tables import Writes
from turnlane.runtime import queue

EPOCH = 1_800_000_000.0
#: A short storm reaches its calm often, and is a short story to read.
STORM_BURSTS = 200
#: The longest backoff of a conversation that is set aside, and the time to take it up.
HEALING_S = 130
CLOCK_JUMPS_S = (-86_400, -30, -1, 1, 30, 4000)
SMALL_PIECES = [
    (state, "PIECE_ROWS", 2),
    (visiting, "PIECE_LANES", 1),
    (erasure, "ERASE_ROWS", 20),
    (queue, "SHARE_COMMANDS", 4),
]


@dataclass(frozen=True)
class Outcome:
    """`commands` counts what the core was given to decide, the engine's own commands too.

    `calls` counts only the calls of people, sources and agents that ask for a change.
    """

    seed: int
    commands: int
    calls: int
    commits: int
    crashes: int
    broken: tuple[Promise, str] | None


def run(seed: int, trace: Callable[[str], None] | None = None) -> Outcome:
    """Play one seed. The same seed gives the same run, line for line of its `trace`."""
    world, commands, add = World(seed, trace), itertools.count(), Batch.add

    def counted(batch: Batch, command: Command[Any]) -> Decision:
        next(commands)
        return add(batch, command)

    def checked(batch: Batch) -> Writes:
        gathered = writes(batch)
        check_saved(ledger, batch)
        return gathered

    ledger, writes = world.ledger, Batch.writes
    with world, mock.patch.multiple(Batch, add=counted, writes=checked), ExitStack() as sizes:
        for module, name, size in SMALL_PIECES if world.weather.small_pieces else ():
            sizes.enter_context(mock.patch.object(module, name, size))
        try:
            world.loop.run_until_complete(world.play())
        except Stuck as stuck:
            ledger.check(False, Promise.MOVING, "{}", stuck)
        counts = next(commands), ledger.calls, world.disk.commits, world.crashes
        return Outcome(seed, *counts, ledger.broken)


class _Alarm(logging.Handler):
    """The runtime logs an error where its own code has failed, and then carries on."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(logging.ERROR)
        self._ledger = ledger

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        about = self._ledger.conversations.get(getattr(record, "conversation", ""))
        if about and about.damaged and not error:
            return  # it has been set aside for a fault that the simulator made
        self._ledger.check(False, Promise.MOVING, "{}: {!r}", record.getMessage(), error)


class World:
    """The disk, the clock, and the workers that come and go."""

    def __init__(self, seed: int, trace: Callable[[str], None] | None) -> None:
        self.random = Random(seed)
        self.weather = Weather.draw(self.random)
        self.loop = Loop()
        self.loop.set_exception_handler(self._escaped)
        self.ledger = Ledger(
            holds=self.weather.policy.recovery == "hold",
            has_head_starts=self.weather.head_start,
            trace=trace and (lambda line: trace(f"{self.loop.elapsed:9.3f} {line}")),
        )
        self.ledger.age = lambda: self.loop.elapsed + self._jumped_forward
        self.ledger.now = self._now
        self.disk = Disk(self.weather, self.random, self._now, Audit(self.ledger))
        self.damage = Damage(self.disk.database, self.ledger, self.random)
        self.victim = self.ledger.conversation(VICTIM)
        self.victim.damaged = bool(self.weather.poison or self.weather.oversize)
        self.agents = Agents(self.ledger, self.weather, self.random)
        self.workers: list[Worker] = []
        self.crashes = 0
        self._everyone: list[Worker] = []
        self._skew = self._jumped_forward = 0.0
        #: No lease of a worker that has ended lasts beyond this time.
        self._leases_end = 0.0
        self._over = False
        self._alarm = _Alarm(self.ledger)
        if trace:
            trace(repr(self.weather))

    def _now(self) -> float:
        return EPOCH + self.loop.elapsed + self._skew

    def _escaped(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        what = "an error escaped from the runtime: {} {!r}"
        self.ledger.check(False, Promise.MOVING, what, context["message"], context.get("exception"))

    def spawn(self, process: Process, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                self.ledger.check(False, Promise.TRUE, "a call raised {!r}", error)

        self.loop.spawn(process, guarded())

    async def play(self) -> None:
        for _ in range(self.weather.workers):
            self._start_worker()
        await self._storm()
        self.weather.calm = True
        self.agents.calmed.set()
        if self.ledger.trace:
            self.ledger.trace("== the faults stop")
        if self.victim.damaged:
            await calm.serve_the_others(self.ledger, self.workers, VICTIM)
            self.damage.repair()
            self.weather.oversize = 0
            await asyncio.sleep(HEALING_S)
            self.victim.damaged = False
        await calm.settle(self.ledger, self.workers)

    async def _storm(self) -> None:
        random, ledger = self.random, self.ledger
        mix = {name: share for name, share in MIX.items() if random.random() < 0.85}
        names, shares = ["send", *mix], [10, *mix.values()]
        for _ in range(STORM_BURSTS):
            if ledger.broken:
                return
            await asyncio.sleep(random.expovariate(1 / self.weather.pause))
            self._strike()
            serving = [w for w in self.workers if w.serving and not w.process.frozen]
            serving = [w for w in serving if not w.leaving or random.random() < 0.1]
            if not serving:
                await asyncio.sleep(0.5)
                continue
            burst = random.choice([1, 1, 2, 4, 12]) * self.weather.crowd
            for name in random.choices(names, shares, k=burst):
                worker = random.choice(serving)
                self.spawn(worker.process, getattr(worker.caller, name))

    def _strike(self) -> None:
        weather, random = self.weather, self.random
        if random.random() < weather.clock_jump:
            jump = random.choice(CLOCK_JUMPS_S)
            self._skew += jump
            self._jumped_forward += max(jump, 0)
            if self.ledger.trace:
                self.ledger.trace(f"== the clock jumps by {jump} s")
        if random.random() < weather.poison:
            self.damage.poison()
        elif random.random() < weather.poison:
            self.damage.repair()
        if not self.workers:
            return
        worker = random.choice(self.workers)
        if random.random() < weather.dying_task:
            worker.lose_a_task(random)
        if random.random() < weather.crash:
            worker.crash()
        elif random.random() < weather.shutdown:
            worker.shut_down()
        elif random.random() < weather.freeze:
            self.spawn(Process(), partial(worker.freeze, random.random() * 2.5 * weather.lease))
        elif random.random() < weather.outage:
            seconds = random.random() * 2 * weather.lease
            for victim in self.workers if random.random() < 0.5 else [worker]:
                self.spawn(Process(), partial(victim.cut_off, seconds))

    def _start_worker(self) -> None:
        if self._over:
            return
        cold = not self.weather.shared or (not self.workers and self._now() > self._leases_end)
        if cold and self.ledger.holds and not (self.weather.shared and self.weather.clock_jump):
            for chat in self.ledger.conversations.values():
                for lane in () if chat.is_taken else chat.lanes.values():
                    for entry in lane.messages("queued"):
                        entry.owed_hold = True
        self.workers.append(worker := Worker(self.loop, self.disk, self.agents, self._ended))
        self._everyone.append(worker)

    def _ended(self, worker: Worker) -> None:
        self.workers.remove(worker)
        self.crashes += not worker.leaving
        self._leases_end = max(self._leases_end, self._now() + self.weather.lease)
        downtime = self.random.choice([0.001, 0.5, 1.2 * self.weather.lease])
        self.loop.call_later(downtime, self._start_worker, context=contextvars.Context())

    def __enter__(self) -> None:
        self._logger = logger = logging.getLogger("turnlane")
        self._level = logger.level
        logger.setLevel(logging.ERROR)
        logger.addHandler(self._alarm)

    def __exit__(self, *exception: object) -> None:
        """End every task, those of dead processes too. What they do now is not judged."""
        self._over, self.ledger.trace = True, None
        for worker in self._everyone:
            worker.dead = worker.store.unreachable = True
            self.loop.thaw(worker.process)
        while tasks := self.loop.unfinished():
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.sleep(0))
        self.loop.close()
        self.disk.database.close()
        self._logger.removeHandler(self._alarm)
        self._logger.setLevel(self._level)
