"""Several `turnlane serve` processes on one database, and a load to put on them."""

import asyncio
import contextlib
import inspect
import itertools
import json
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from tests.support.server import Server
from turnlane import Client, ShuttingDown, StoreUnavailable

DEADLINE_S = 60
#: Short enough to wait out, and long enough that a busy machine does not miss a renewal.
LEASE_S = 2.0
POLICY = """
[policy]
preset = "{preset}"
window = 0
drain = "one"
when_busy = "queue"
capacity = 10000
max_attempts = 50
"""


async def until(check: Callable[[], Any]) -> Any:
    """The first true value of `check()`, awaited if need be."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            with contextlib.suppress(StoreUnavailable):
                value = check()
                if value := await value if inspect.isawaitable(value) else value:
                    return value
            await asyncio.sleep(0.03)


class Worker:
    """One process. `api` is its HTTP client."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.pid = server.process.pid
        self.api: Client = server.client()

    def freeze(self) -> None:
        self.server.process.send_signal(signal.SIGSTOP)

    def wake(self) -> None:
        self.server.process.send_signal(signal.SIGCONT)

    async def terminate(self) -> int:
        return await asyncio.to_thread(self.server.terminate)

    async def lane(self, conversation: str = "c") -> Any:
        return (await self.api.status(conversation)).lanes["main"]

    async def lane_in(self, state: str, conversation: str = "c") -> Any:
        async def look() -> Any:
            lane = await self.lane(conversation)
            return lane.state == state and lane

        return await until(look)

    async def reply(self, id: str, conversation: str = "c") -> str | None:
        return (await self.api.message(conversation, id, wait=DEADLINE_S)).reply


class Fleet:
    """Workers that share a database, a folder and the journal of `agent.py`."""

    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self.folder = folder
        self.workers: list[Worker] = []
        self.use("unattended")

    def use(self, preset: str) -> None:
        (self.folder / "turnlane.toml").write_text(POLICY.format(preset=preset))

    async def start(self, *args: str, url: str | None = None, **env: str) -> Worker:
        common = ("--agent", "tests.workers.agent:agent", "--lease", str(LEASE_S), "--grace", "0.5")
        server = Server(self.folder, *common, *args, db=url or self.url, env=env)
        worker = Worker(await asyncio.to_thread(server.start))
        self.workers.append(worker)
        return worker

    async def several(self, count: int, *args: str, url: str | None = None) -> list[Worker]:
        return await asyncio.gather(*(self.start(*args, url=url) for _ in range(count)))

    @property
    def serving(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.server.process.poll() is None]

    def journal(self, event: str, text: str | None = None) -> list[dict[str, Any]]:
        path = self.folder / "journal"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        notes = [note for note in map(json.loads, lines) if note["event"] == event]
        return [note for note in notes if text in (None, note["text"])]

    async def running(self, text: str, attempt: int = 1) -> tuple[Worker, Worker | None]:
        """The worker that runs that attempt once it has started, and one that does not."""
        (note,) = await until(
            lambda: [note for note in self.journal("started", text) if note["attempt"] == attempt]
        )
        owner = next(worker for worker in self.workers if worker.pid == note["pid"])
        return owner, next((worker for worker in self.serving if worker is not owner), None)

    def let_go(self, text: str, only: Worker | None = None) -> None:
        (self.folder / (f"{text}.{only.pid}" if only else text)).touch()

    async def close(self) -> None:
        for worker in self.workers:
            worker.server.kill()
            await worker.api.aclose()
            print(worker.server.log)


class Load:
    """Senders that go from worker to worker, and repeat a send until it is acknowledged.

    Leaving the block checks that every message got one reply, in the order sent.
    """

    def __init__(self, fleet: Fleet, conversations: int = 6) -> None:
        self._fleet = fleet
        self._sent: dict[str, list[str]] = {f"load-{n}": [] for n in range(conversations)}
        self._turn = itertools.count()
        self._ending = False

    async def __aenter__(self) -> Self:
        self._senders = [asyncio.create_task(self._keep_sending(c)) for c in self._sent]
        await self.flowing()
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None:
                await self.flowing()
                self._ending = True
                await asyncio.wait_for(asyncio.gather(*self._senders), DEADLINE_S)
                for conversation in self._sent:
                    await self._check(conversation)
        finally:
            for sender in self._senders:
                sender.cancel()

    async def flowing(self) -> None:
        """Return once every sender has had a few more messages acknowledged."""
        goal = {conversation: len(texts) + 3 for conversation, texts in self._sent.items()}
        await until(lambda: all(len(self._sent[c]) >= count for c, count in goal.items()))

    async def _keep_sending(self, conversation: str) -> None:
        sent = self._sent[conversation]
        while not self._ending:
            text = f"{conversation} #{len(sent)}"
            while not await self._send(conversation, text):
                await asyncio.sleep(0.05)
            sent.append(text)
            await asyncio.sleep(0.04)

    async def _send(self, conversation: str, text: str) -> bool:
        serving = self._fleet.serving
        with contextlib.suppress(StoreUnavailable, ShuttingDown, TimeoutError):
            async with asyncio.timeout(LEASE_S):
                await serving[next(self._turn) % len(serving)].api.send(conversation, text, id=text)
                return True
        return False

    async def _check(self, conversation: str) -> None:
        worker, sent = self._fleet.serving[0], self._sent[conversation]
        await worker.lane_in("idle", conversation)
        items, after = [], 0
        while after is not None:
            page = await worker.api.transcript(conversation, after=after, limit=1000)
            items, after = items + page.items, page.next
        assert [item.text for item in items] == [t for text in sent for t in (text, f"re: {text}")]
        runs = [(note["text"], note["attempt"]) for note in self._fleet.journal("started")]
        assert len(runs) == len(set(runs)), "an attempt ran twice"
