"""An inbox with one MCPL source, `s`, and an agent that records what it reads."""

import asyncio
from typing import Any

import pytest

from tests.mcpl.server import Refused, Server
from tests.support.agents import Puppet, echo
from tests.support.rig import Rig
from turnlane.doors.mcpl import Mcpl

#: Past the default window, and past a render's deadline after it.
A_WHILE_S = 10

#: For tests of the wire, which do not depend on the store.
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


async def refusal(request: Any) -> Refused:
    with pytest.raises(Refused) as caught:
        await request
    return caught.value


class Host:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.agent = Puppet(echo)
        self.servers: list[Server] = []
        self.server: Server
        self._reported = 0

    async def new_server(self) -> Server:
        self.servers.append(await Server().start())
        return self.servers[-1]

    async def open(self, *others: Mcpl, inbox: dict | None = None, **options: Any) -> None:
        self.door = Mcpl("s", **{"url": self.server.url, "conversation": "c"} | options)
        self.inbox = await self.rig.open(self.agent, doors=[self.door, *others], **inbox or {})

    async def start(self, *others: Mcpl, **options: Any) -> None:
        """Open the inbox, and wait for the handshake."""
        await self.open(*others, **options)
        await self.server.greeted()
        await self.rig.clock.settle()

    async def crash(self) -> None:
        await self.rig.crash(self.inbox)
        await self.server.drop()

    async def restart(self, **options: Any) -> None:
        """Lose everything that is not stored, and start again."""
        await self.crash()
        await self.start(**options)

    async def hold(self) -> None:
        """From now on no turn starts, however long a test takes, until `release`."""
        await self.inbox.set_policy("c", window=10**6, max_wait=10**6)

    async def release(self) -> None:
        await self.inbox.set_policy("c", window=1.5, max_wait=5)

    async def turns(self, seconds: float = A_WHILE_S) -> list[list[str]]:
        """Let time pass. Returns what each turn read, for the turns since the last call."""
        await asyncio.sleep(seconds)
        turns, self._reported = self.agent.read[self._reported :], len(self.agent.read)
        return turns

    @property
    def last_read(self) -> Any:
        """The newest entry that the agent has read."""
        return self.agent.attempts[-1].turn.messages[-1]

    def tool(self, name: str) -> Any:
        return next(tool for tool in self.door.tools("c") if tool.name == name)

    async def seen(self, conversation: str = "c") -> list[str]:
        """The events in the transcript, which is all that an agent can ever see."""
        items = (await self.inbox.transcript(conversation, limit=1000)).items
        return [item.text for item in items if item.kind == "event"]

    async def unread(self, conversation: str = "c", lane: str = "main") -> list[str]:
        return [entry.text for entry in (await self.inbox.status(conversation)).lanes[lane].queue]

    async def conversations(self) -> list[str]:
        return sorted(summary.id for summary in (await self.inbox.conversations()).items)

    async def shown(self, name: str = "mcpl:s") -> tuple[str, str]:
        """The state and detail that `turnlane status` prints for a source."""
        door = next(door for door in (await self.inbox.overview()).doors if door.name == name)
        return door.state, door.detail or ""

    async def log(self, conversation: str = "c") -> list[tuple[str, str | None]]:
        """The type and the source's event id of each update about an event."""
        last, found = (await self.inbox.status(conversation)).seq, []
        async with self.inbox.updates(conversation, after=0) as updates:
            async for update in updates:
                if update.type.startswith("event."):
                    found.append((update.type, update.event))
                if update.seq == last:
                    return found
        raise AssertionError("The updates ended early.")
