"""The public rig, on either store, with store faults, several workers and real processes."""

import asyncio
from pathlib import Path
from typing import Any

from tests.support.agents import Puppet
from tests.support.faults import Faults
from tests.support.program import Program
from turnlane import testing
from turnlane.testing.clock import Clock
from turnlane.testing.rig import DOWNTIME_S


class Rig(testing.Rig):
    """`faults` belongs to the inbox opened last. An agent may raise what it likes."""

    def __init__(self, db: str, clock: Clock, folder: Path) -> None:
        super().__init__()
        self.db = db
        self.clock = self._clock = clock
        self.faults = Faults(clock)
        self._journal = folder / "journal"
        self._programs: list[Program] = []

    async def open(self, agent: Any = None, policy: Any = "unattended", **options: Any) -> Any:
        """`agent` may be a `Puppet`. Only the default `deliver` fills `delivered`."""
        self._db, self._is_recording = self.db, "deliver" not in options
        inbox = await super().open(
            agent.run if isinstance(agent, Puppet) else agent, policy, **options
        )
        self.faults = self._open[inbox]
        return inbox

    def _watched_agent(self, agent: Any) -> Any:
        return agent

    def _watched(self, function: Any, *usual: Any) -> Any:
        return function

    def _recording(self, deliver: Any) -> Any:
        return super()._recording(deliver) if self._is_recording else deliver

    def _power(self) -> Faults:
        return Faults(self.clock)

    async def shut(self, inbox: Any) -> None:
        """A clean shutdown, with no start after it."""
        await self._close(inbox)

    async def crash(self, inbox: Any) -> None:
        """End it so that it stores nothing more, and let its lease run out."""
        self._cut(inbox)
        await self._close(inbox)
        self.clock.set_by(DOWNTIME_S)

    async def skip(self, seconds: float) -> None:
        """Let a long time pass. On PostgreSQL, a sleep would pay for each renewal of the lease."""
        self.clock.set_by(seconds)
        await asyncio.sleep(90)

    async def spawn(self, agent: Any = None, policy: Any = "unattended", **options: Any) -> Program:
        """A started `Program` on the same store, in real time."""
        program = Program(self.db, agent, self._journal, self.clock, policy=policy, **options)
        self._programs.append(program)
        return await program.start()

    async def kill(self, program: Program) -> None:
        """SIGKILL it, and let its lease run out."""
        await program.kill()
        self.clock.set_by(DOWNTIME_S)

    async def close(self) -> None:
        for program in self._programs:
            await program.kill()
        for faults in self._open.values():
            faults.heal()
        await self.__aexit__()
