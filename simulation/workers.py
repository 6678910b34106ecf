"""The processes of a run: each opens an inbox, and may crash, shut down or freeze."""

import asyncio
from collections.abc import Callable
from random import Random

from simulation.agents import Agents
from simulation.callers import Caller
from simulation.ledger import Ledger, Promise
from simulation.loop import Loop, Process
from simulation.store import Disk, SimulatedStore
from simulation.weather import HELPER, RETENTION_S
from turnlane import Inbox, StoreUnavailable
from turnlane.runtime.seams import Seams


class Worker:
    """One life of a process. `ended` is called once, when it has crashed or shut down."""

    def __init__(
        self, loop: Loop, disk: Disk, agents: Agents, ended: Callable[["Worker"], None]
    ) -> None:
        self.ledger: Ledger = agents.ledger
        self.name = self.ledger.name("worker ")
        self.process = Process()
        self.store = SimulatedStore(disk, self.crash)
        self.serving = False
        self.dead = False
        self._loop, self._ended = loop, ended
        self._leave = asyncio.Event()
        weather, random = disk.weather, Random(disk.random.getrandbits(64))
        inbox = Inbox(
            "simulated",
            agents.agent,
            policy=weather.policy,
            concurrency=weather.concurrency,
            grace=weather.grace,
            lease=weather.lease,
            agents={HELPER: agents.agent},
            deliver=agents.deliver,
            renderers={"feed": agents.render},
            retention=RETENTION_S,
            _seams=Seams(now=disk.now, random=random, wrap_store=lambda _: self.store),
        )
        self.caller = Caller(inbox, self.ledger, weather, disk.random)
        if weather.shared and (weather.failed_commit or weather.clock_jump):
            self.ledger.troubled.add(inbox)  # either can cost it its lease
        loop.spawn(self.process, self._live())

    async def _live(self) -> None:
        self._say("starts")
        try:
            async with self.caller.inbox:
                self.serving = True
                self._say("serves")
                await self._leave.wait()
        except StoreUnavailable:
            calm = self.store.disk.weather.calm and self.serving
            self.ledger.check(not calm, Promise.MOVING, "{} could not shut down", self.name)
        self._end("has exited")

    def shut_down(self) -> None:
        self._suffer("shuts down")
        self._leave.set()

    @property
    def leaving(self) -> bool:
        return self._leave.is_set()

    def lose_a_task(self, random: Random) -> None:
        """End one of the tasks that it keeps running, wherever that has got to."""
        tasks = [
            t for t in self._loop.tasks_of(self.process) if t.get_name().startswith("turnlane ")
        ]
        if tasks and not self.process.frozen:
            task = random.choice(tasks)
            self._say(f"loses the task {task.get_name()!r}")
            task.cancel()

    def crash(self) -> None:
        self._end("is killed")

    def _end(self, how: str) -> None:
        if not self.dead:
            self._suffer(how)
            self.dead = self.process.frozen = True
            self.serving = False
            self.store.abort()
            self.store.unreachable = True
            if self.store in self.store.disk.stores:
                self.store.disk.stores.remove(self.store)
            self.caller.hang_up()
            self._ended(self)

    async def freeze(self, seconds: float) -> None:
        """Stop it, as SIGSTOP does. A shared store takes its locks away after a lease."""
        if self.process.frozen:
            return
        self._suffer(f"freezes for {seconds:.1f} s")
        self.process.frozen = True
        lease = self.store.disk.weather.lease
        await asyncio.sleep(min(seconds, lease))
        if seconds > lease:
            if self.store.shared:
                self.store.abort()
            await asyncio.sleep(seconds - lease)
        if not self.dead:
            self._say("thaws")
            self._loop.thaw(self.process)

    async def cut_off(self, seconds: float) -> None:
        if self.store.unreachable:
            return
        self._suffer(f"loses the store for {seconds:.1f} s")
        self.store.unreachable = True
        await asyncio.sleep(seconds)
        self.store.unreachable = self.dead

    def _suffer(self, what: str) -> None:
        self.ledger.troubled.add(self.caller.inbox)
        self._say(what)

    def _say(self, what: str) -> None:
        if self.ledger.trace:
            self.ledger.trace(f"== {self.name} {what}")
