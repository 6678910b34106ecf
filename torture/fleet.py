"""The worker processes: starting them, killing them, and calling whichever is alive."""

import asyncio
import itertools
import multiprocessing
import random
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from torture.worker import work
from turnlane.core.errors import BY_CODE, StoreUnavailable

ANSWER_BYTES = 64 * 1024 * 1024

# A fork of a process that has done its imports starts in milliseconds.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["torture.worker", "turnlane.store.postgres.store"])


class Worker:
    """One process. `open` is set once its inbox is."""

    def __init__(self, db: str, journal: Path, lease: float) -> None:
        self.open = asyncio.Event()
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = _FORKS.Process(target=work, args=(db, journal, lease, theirs))
            self._process.start()
        self._listening = asyncio.create_task(self._listen(ours))

    @property
    def serving(self) -> bool:
        return self.open.is_set() and not self._listening.done()

    async def call(self, method: str, arguments: Any, keywords: Any) -> Any:
        """Raises the inbox's refusal, or `StoreUnavailable` if the process ends first."""
        assert self._writer
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        self._writer.write(msgspec.json.encode([number, method, arguments, keywords]) + b"\n")
        code, value = await answer
        if code:
            raise BY_CODE[code](value)
        return value

    async def kill(self) -> None:
        """SIGKILL it. Raises `RuntimeError` if it had ended by itself."""
        self._process.kill()
        await self._listening
        self._process.join()
        code = self._process.exitcode
        self._process.close()
        if code != -signal.SIGKILL:
            raise RuntimeError(f"A worker ended by itself, with exit code {code}.")

    async def _listen(self, connection: socket.socket) -> None:
        reader, self._writer = await asyncio.open_connection(sock=connection, limit=ANSWER_BYTES)
        with suppress(ConnectionError):
            await reader.readline()
            self.open.set()
            while (line := await reader.readline()).endswith(b"\n"):
                number, *answer = msgspec.json.decode(line)
                if not (call := self._calls.pop(number)).done():
                    call.set_result(answer)
        self.open.set()
        self._writer.close()
        for call in self._calls.values():
            if not call.done():
                call.set_result((StoreUnavailable.code, "The worker died."))


class Fleet:
    """Keeps `size` workers on one store. `unanswered` counts the calls that had to be repeated."""

    def __init__(self, db: str, journal: Path, size: int, lease: float) -> None:
        self.unanswered = 0
        self._setup = db, journal, lease
        self._workers = [Worker(*self._setup) for _ in range(size)]

    async def opened(self) -> None:
        for worker in self._workers:
            await worker.open.wait()

    async def replace_one(self) -> None:
        """SIGKILL a random worker, and start another in its place."""
        await self._workers.pop(random.randrange(len(self._workers))).kill()
        self._workers.append(Worker(*self._setup))

    async def close(self) -> None:
        await asyncio.gather(*(worker.kill() for worker in self._workers))

    async def call_once(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Call a random worker. `StoreUnavailable` means that it may or may not have happened."""
        while not (serving := [worker for worker in self._workers if worker.serving]):
            await asyncio.sleep(0.02)
        try:
            return await random.choice(serving).call(method, arguments, keywords)
        except StoreUnavailable:
            self.unanswered += 1
            raise

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Repeat a call, as a careful client would, until a worker answers it."""
        while True:
            with suppress(StoreUnavailable):
                return await self.call_once(method, *arguments, **keywords)
            await asyncio.sleep(0.01)
