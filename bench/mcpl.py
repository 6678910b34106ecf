"""Durable acceptances of keyed MCPL pushes over a real WebSocket, timed at the server.

The server is a second process, so its own work is not on the host's event loop.
"""

import asyncio
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from websockets.asyncio.server import ServerConnection, serve

from turnlane import Inbox, Policy, Turn
from turnlane.doors.mcpl import Mcpl

AT_ONCE = 300
MANIFEST = {"pushEvents": True, "featureSets": {"bench": {"uses": ["pushEvents"]}}}


async def measure(folder: str | None = None, quick: bool = False) -> dict[str, float]:
    """One push at a time, then bursts of 300. Every push is a new subject, and stays unread."""

    async def agent(turn: Turn) -> None:
        raise AssertionError("No turn is due during the measurement.")

    counts = ("50", "2") if quick else ("1000", "15")
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bench.mcpl", *counts),
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parents[1],
    )
    assert server.stdout
    try:
        url = (await server.stdout.readline()).decode().strip()
        source = Mcpl("bench", url, policy=Policy(window=3600, max_wait=3600))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            async with Inbox(f"{scratch}/mcpl.db", agent, doors=[source]) as inbox:
                figures: dict[str, float] = json.loads(await server.stdout.readline())
                stored = (await inbox.status("bench")).lanes["main"].events
    finally:
        if server.returncode is None:
            server.kill()
        await server.wait()
    if stored != int(counts[0]) + int(counts[1]) * AT_ONCE:
        raise AssertionError(f"The store holds {stored} events, which is not what was accepted.")
    return figures


class Pusher:
    def __init__(self, socket: ServerConnection) -> None:
        self._socket = socket
        self._numbers = itertools.count()

    async def shake_hands(self) -> None:
        capabilities = {"experimental": {"mcpl": MANIFEST}}
        for result in ({"capabilities": capabilities}, None, {"accepted": True}):
            frame = json.loads(await self._socket.recv())
            if result:
                await self._send({"id": frame["id"], "result": result})

    async def time_ms(self, count: int) -> float:
        """From sending the first of `count` pushes to reading the last acceptance."""
        started = time.perf_counter()
        for number in itertools.islice(self._numbers, count):
            params = {
                "featureSet": "bench",
                "eventId": f"event-{number}",
                "timestamp": "2026-01-01T00:00:00Z",
                "coalesce": {"key": f"subject-{number}", "initial": True},
                "payload": {"content": [{"type": "text", "text": "A line of a document. " * 5}]},
            }
            await self._send({"id": number, "method": "push/event", "params": params})
        for _ in range(count):
            answer = json.loads(await self._socket.recv())
            if answer.get("result") != {"accepted": True, "coalesce": {"outcome": "first"}}:
                raise AssertionError(f"A push was not accepted: {answer}")
        return (time.perf_counter() - started) * 1000

    async def _send(self, frame: dict[str, Any]) -> None:
        await self._socket.send(json.dumps({"jsonrpc": "2.0"} | frame))


async def _push(serial: int, bursts: int) -> None:
    sockets: asyncio.Queue[ServerConnection] = asyncio.Queue()

    async def accept(socket: ServerConnection) -> None:
        sockets.put_nowait(socket)
        await socket.wait_closed()

    async with serve(accept, "127.0.0.1", 0, max_queue=None) as listener:
        print(f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}", flush=True)
        pusher = Pusher(socket := await sockets.get())
        await pusher.shake_hands()
        singles = [await pusher.time_ms(1) for _ in range(serial)]
        burst = statistics.median([await pusher.time_ms(AT_ONCE) for _ in range(bursts)])
        figures = {
            "serial_p50_ms": statistics.median(singles),
            "serial_p99_ms": statistics.quantiles(singles, n=100, method="inclusive")[98],
            "concurrent_300_all_ms": burst,
            "concurrent_300_each_ms": burst / AT_ONCE,
        }
        print(json.dumps(figures), flush=True)
        await socket.wait_closed()


if __name__ == "__main__":
    asyncio.run(_push(*map(int, sys.argv[1:])))
