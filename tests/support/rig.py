"""Inboxes and programs on one store, on one virtual clock."""

import asyncio
import random
from pathlib import Path
from typing import Any

import turnlane
from tests.support.agents import Puppet
from tests.support.clock import Clock
from tests.support.faults import Faults
from tests.support.program import Program

#: Longer than the default lease, so that the next worker's start is cold on both stores.
DOWNTIME_S = 20


class Rig:
    """`faults` belongs to the inbox opened last. `delivered` collects what the outbox sent."""

    def __init__(self, db: str, clock: Clock, folder: Path) -> None:
        self.db = db
        self.clock = clock
        self.faults = Faults(clock)
        self.delivered: list[Any] = []
        self._journal = folder / "journal"
        self._open: dict[Any, Faults] = {}
        self._programs: list[Program] = []
        self._random = random.Random(0)

    async def open(self, agent: Any = None, policy: Any = "unattended", **options: Any) -> Any:
        """An open `Inbox`. `agent` may be a `Puppet`; `deliver` defaults to filling `delivered`."""
        from turnlane.runtime.seams import Seams

        faults = Faults(self.clock)
        seams = Seams(now=self.clock.now, random=self._random, wrap_store=faults.wrap)
        function = agent.run if isinstance(agent, Puppet) else agent
        options.setdefault("deliver", self._deliver)
        inbox = turnlane.Inbox(self.db, function, policy=policy, _seams=seams, **options)
        await inbox.__aenter__()
        self.faults = self._open[inbox] = faults
        return inbox

    async def shut(self, inbox: Any) -> None:
        """A clean shutdown."""
        del self._open[inbox]
        await inbox.__aexit__(None, None, None)

    async def crash(self, inbox: Any) -> None:
        """End it so that it stores nothing more, and let its lease run out."""
        self._open[inbox].gone = True
        await self.shut(inbox)
        self.clock.set_by(DOWNTIME_S)

    async def spawn(self, agent: Any = None, policy: Any = "unattended", **options: Any) -> Program:
        """A started `Program` on the same store, in real time."""
        program = Program(self.db, agent, self._journal, self.clock, policy=policy, **options)
        self._programs.append(program)
        return await program.start()

    async def kill(self, program: Program) -> None:
        """SIGKILL it, and let its lease run out."""
        await program.kill()
        self.clock.set_by(DOWNTIME_S)

    def sent(self, kind: str = "reply") -> list[str]:
        """The texts of that kind that the outbox has delivered."""
        return [outgoing.text for outgoing in self.delivered if outgoing.kind == kind]

    async def close(self) -> None:
        for program in self._programs:
            await program.kill()
        for faults in self._open.values():
            faults.heal()
        await asyncio.gather(*map(self.shut, list(self._open)))

    async def _deliver(self, outgoing: Any) -> None:
        self.delivered.append(outgoing)
