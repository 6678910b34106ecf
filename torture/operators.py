"""The callers who take over, post, compact and rewind. Each repeats some of its commands."""

import asyncio
import random
from typing import Any

from torture import operating
from torture.fleet import Fleet
from torture.journal import Journal, Kind, Line
from torture.load import Caller
from turnlane import TurnlaneError


class Operator(Caller):
    """Plays whole rounds, at least one. No command of a round has a reason to be refused."""

    def __init__(self, fleet: Fleet, conversation: str, journal: Journal) -> None:
        super().__init__(fleet, conversation, "main")
        self._journal = journal

    async def run(self, enough: asyncio.Event) -> None:
        await self._command("set_policy", agent=operating.AGENT, capacity=1000)
        while True:
            try:
                await self._round()
            except TurnlaneError as refusal:
                self._note("refused", refusal.code, refusal.message)
            if enough.is_set():
                return
            await asyncio.sleep(random.uniform(0, 0.4))

    async def _round(self) -> None:
        raise NotImplementedError

    def _note(self, kind: Kind, *texts: str, turn: str = "") -> None:
        self._journal.add(Line(kind, self.conversation, "main", turn, texts=texts))

    def _new_name(self) -> str:
        return f"{self.conversation}.{next(self._numbers)}"

    async def _send(self) -> str:
        name = self._new_name()
        await self._command("send", name, id=name)
        self._note("sent", name)
        return name

    async def _last_position(self) -> int:
        page = await self._fleet.call("transcript", self.conversation, before="end", limit=1)
        return int(page["items"][0]["position"]) if page["items"] else 0


class Supporter(Operator):
    """Takes over from a turn, posts, and hands back a message that is still queued."""

    async def _round(self) -> None:
        await self._send()
        await asyncio.sleep(random.uniform(0, 0.1))
        await self._command("take_over", by="operator")
        first = await self._last_position()
        for _ in range(random.randint(1, 2)):
            through, name = await self._send(), self._new_name()
            for _ in range(random.randint(1, 2)):
                post = await self._command("post", name, id=name, through=through)
                self._note("posted", name, str(post["position"]))
        await self._send()
        await asyncio.sleep(random.uniform(0.05, 0.3))  # longer than the window
        self._note("taken_over", str(first), str(await self._last_position()))
        await self._command("hand_back")


class Editor(Operator):
    """Summarises one turn, and undoes, regenerates or edits the next."""

    async def _round(self) -> None:
        await self._send()
        await self._until_idle()
        summary, through = self._new_name(), await self._last_position()
        for _ in range(random.randint(1, 2)):
            item = await self._command("compact", summary, through)
            self._note("compacted", summary, str(item["position"]))
        name = await self._send()
        turn, edited = (await self._until_idle())["turn"]["id"], f"{name} edited"
        ways: list[tuple[dict[str, Any], list[str]]] = [
            ({}, []),
            ({"again": True}, [name]),
            ({"text": edited}, [edited]),
        ]
        how, sent = random.choice(ways)
        # The last repeat comes when what the rewind sent has been answered.
        for _ in range(random.randint(1, 2)):
            await self._command("rewind", turn, id=name, **how)
            self._note("rewound", *sent, turn=turn)
            await self._until_idle()
