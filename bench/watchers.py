"""A real `turnlane serve` that holds many waiting turns, with many SSE watchers."""

import asyncio
import resource
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bench.work import TEXT, Figures, conversation_id, each, peak_megabytes, require, until
from turnlane import Client, Inbox, Turn

HOST = "127.0.0.1"
CONTROL = "control"
STREAMED = ("Thinking. ", "Done.")

model_answers = asyncio.Event()
waiting: set[str] = set()


async def agent(turn: Turn) -> str:
    """The server's agent. The control conversation counts the waiting turns, or lets them go."""
    if turn.conversation == CONTROL:
        if turn.text == "answer":
            model_answers.set()
        return str(len(waiting))
    await turn.stream(STREAMED[0])
    waiting.add(turn.conversation)
    await model_answers.wait()
    waiting.remove(turn.conversation)
    await turn.stream(STREAMED[1])
    return "".join(STREAMED)


class Watcher:
    """One SSE connection. It is a bare socket, as a client library would be the bottleneck."""

    def __init__(self, conversation: str) -> None:
        self.conversation = conversation
        self.numbers: list[int] = []
        self.deltas = 0

    async def watch(self, port: int) -> None:
        """Read until the server ends the stream."""
        reader, writer = await asyncio.open_connection(HOST, port)
        path = f"/v1/conversations/{self.conversation}/updates?after=0"
        writer.write(f"GET {path} HTTP/1.1\r\nHost: {HOST}:{port}\r\n\r\n".encode())
        try:
            async for line in reader:
                if line.startswith(b"id: "):
                    self.numbers.append(int(line[4:]))
                self.deltas += line.startswith(b"event: turn.delta")
        finally:
            writer.close()

    def lost(self, seq: int) -> int:
        require(self.numbers == sorted(set(self.numbers)), "updates came twice or out of order")
        return seq - len(self.numbers) + len(STREAMED) - min(self.deltas, len(STREAMED))


@asynccontextmanager
async def server(db: str, turns: int) -> AsyncIterator[int]:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    config = Path(db).with_name("turnlane.toml")
    config.write_text('[policy]\npreset = "unattended"\nwindow = 0\n')
    options = {"db": db, "port": port, "config": config, "concurrency": turns + 1}
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("turnlane"),
        *("serve", f"--agent={__name__}:agent"),
        *(f"--{name}={value}" for name, value in options.items()),
        stdout=asyncio.subprocess.DEVNULL,
    )

    async def listening() -> bool:
        with socket.socket() as attempt:
            return attempt.connect_ex((HOST, port)) == 0

    try:
        await until(listening, "the server did not start")
        yield port
    finally:
        process.terminate()
        await process.wait()


async def hold(db: str, quick: bool) -> Figures:
    turns = 200 if quick else 10_000
    watchers = [Watcher(conversation_id(number)) for number in range(0, turns, 10)]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    async with Inbox(db) as inbox:
        await each(turns, lambda number: inbox.send(conversation_id(number), TEXT))

    async with (
        asyncio.TaskGroup() as watching,
        server(db, turns) as port,
        Client(f"http://{HOST}:{port}") as client,
    ):
        for watcher in watchers:
            watching.create_task(watcher.watch(port))
        await hold_then_answer(client, watchers, turns)
        seqs = await answered(client, turns)
    # The server ends its streams as it shuts down, so each watcher has all that it will get.
    lost = sum(watcher.lost(seqs[watcher.conversation]) for watcher in watchers)
    return {"waiting": turns, "memory_mb": peak_megabytes(resource.RUSAGE_CHILDREN), "lost": lost}


async def hold_then_answer(client: Client, watchers: list[Watcher], turns: int) -> None:
    async def all_waiting() -> bool:
        count = await client.wait(await client.send(CONTROL, "count"))
        return count.reply == str(turns) and all(watcher.deltas for watcher in watchers)

    await until(all_waiting, "the turns were never all waiting, and watched", every=0.5)
    await client.send(CONTROL, "answer")


async def answered(client: Client, turns: int) -> dict[str, int]:
    """Wait until every turn has completed. Returns each conversation's last `seq`."""

    async def none_running() -> bool:
        return not (await client.conversations(state="running", limit=1)).items

    await until(none_running, "some turns never ended", every=0.5)
    seqs: dict[str, int] = {}
    after = None
    while len(seqs) < turns:
        page = await client.conversations(prefix="chat-", after=after, limit=1000)
        require(all(row.state == "idle" for row in page.items), "some turns did not complete")
        seqs |= {row.id: row.seq for row in page.items}
        after = str(page.next)
    return seqs
