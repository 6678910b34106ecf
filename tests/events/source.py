"""A source as the library sees one: pushes, retractions and a renderer."""

import asyncio
import itertools
from typing import Any

from tests.support.agents import DEADLINE_S, Puppet, echo
from tests.support.rig import Rig


class Render:
    """A call of the renderer, which waits for the test."""

    def __init__(self, key: str, notices: list, dropped: int) -> None:
        self.key, self.notices, self.dropped = key, notices, dropped
        self.result: asyncio.Future = asyncio.get_running_loop().create_future()

    async def answer(self, text: Any) -> None:
        if not self.result.done():
            self.result.set_result(text)
        await asyncio.sleep(1e-3)


class Source:
    """Pushes to the conversation `c` under the key `k`, unless told otherwise."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.agent = Puppet(echo)
        self.renders: list[Render] = []
        self._waiting: asyncio.Queue[Render] = asyncio.Queue()
        self._numbers = itertools.count(1)
        self._reported = 0

    async def open(self, policy: Any = "unattended", **options: Any) -> None:
        self.inbox = await self.rig.open(
            self.agent, policy, renderers={"s": self._render}, **options
        )

    async def push(self, text: str, key: str | None = "k", **more: Any) -> str:
        conversation, id = more.pop("to", "c"), more.pop("id", f"e{next(self._numbers)}")
        return (await self.inbox.push(conversation, "s", id, text, key=key, **more)).outcome

    async def defer(self, text: str = "fallback", key: str = "k", **more: Any) -> str:
        return await self.push(text, key, deferred=True, **more)

    async def retract(self, text: str | None = "deleted", key: str = "k", **more: Any) -> str:
        conversation, id = more.pop("to", "c"), f"e{next(self._numbers)}"
        return (await self.inbox.retract(conversation, "s", id, key, text, **more)).outcome

    async def next_render(self) -> Render:
        async with asyncio.timeout(DEADLINE_S):
            return await self._waiting.get()

    async def turns(self, seconds: float = 10) -> list[list[str]]:
        """Let time pass. Returns what each turn started with, since the last call."""
        await asyncio.sleep(seconds)
        turns, self._reported = self.agent.read[self._reported :], len(self.agent.read)
        return turns

    async def seen(self, conversation: str = "c") -> list[str]:
        """The events in the transcript, which is all that an agent can ever see."""
        items = (await self.inbox.transcript(conversation, limit=1000)).items
        return [item.text for item in items if item.kind == "event"]

    async def lane(self, name: str = "main") -> Any:
        return (await self.inbox.status("c")).lanes[name]

    async def unread(self, lane: str = "main") -> list[str]:
        return [entry.text for entry in (await self.lane(lane)).queue]

    async def _render(self, key: str, notices: list, dropped: int) -> Any:
        self.renders.append(render := Render(key, notices, dropped))
        self._waiting.put_nowait(render)
        return await render.result
