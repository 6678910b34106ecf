"""Stores that are already full: filled once through the public interface, then reused."""

import asyncio
import hashlib
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from bench import waiting
from bench.systems.turnlane import POLICY, unfinished
from bench.work import TEXT, Figures, conversation_id, each, require
from turnlane import Inbox, Policy, Turn

#: How many conversations each kind of store has, and how many messages or timers in all.
SIZES = {
    "transcript": (1, 100_000),
    "million": (100_000, 1_000_000),
    "waiting": (100_000, 1_000_000),
}
QUICK_SHARE = 200
PROGRESS_EVERY = 50_000


async def say_nothing(turn: Turn) -> None:
    return None


async def filled(kind: str, cache: str, quick: bool) -> str:
    """The path of a store of that kind. It is made afresh whenever the schema has changed."""
    conversations, messages = SIZES[kind]
    if quick:
        conversations, messages = -(-conversations // QUICK_SHARE), messages // QUICK_SHARE
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        new = Path(folder, "filling.db")
        stem = f"{kind}-{messages}"
        kept = Path(cache, f"{stem}-{await schema_digest(Path(folder, 'empty.db'))}.db")
        if not kept.exists():
            for outdated in Path(cache).glob(f"{stem}-*.db"):
                outdated.unlink()
            await (waiting.fill if kind == "waiting" else fill)(str(new), conversations, messages)
            with closing(sqlite3.connect(new)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            new.rename(kept)
    return str(kept)


async def schema_digest(db: Path) -> str:
    async with Inbox(db):
        pass
    with closing(sqlite3.connect(db)) as connection:
        schema = connection.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
    return hashlib.sha256(repr(schema).encode()).hexdigest()[:8]


async def fill(db: str, conversations: int, messages: int) -> None:
    """Send to the conversations in rotation, as real traffic interleaves. Then answer it all."""
    batched = Policy("unattended", window=0, capacity=messages)
    async with Inbox(db, policy=batched) as inbox:

        async def send(number: int) -> None:
            await inbox.send(conversation_id(number % conversations), TEXT)
            if number % PROGRESS_EVERY == 0:
                print(f"Filling a store, once: {number:,} of {messages:,}", file=sys.stderr)

        await each(messages, send)
    async with Inbox(db, say_nothing, policy=batched, concurrency=256) as inbox:
        while (await inbox.conversations(state="waiting", limit=1)).items:
            await asyncio.sleep(2)
        while await unfinished(inbox):
            await asyncio.sleep(2)
    async with Inbox(db, say_nothing, policy=POLICY):
        pass  # a worker's start is what stores the policy for those that only admit


async def start_up(db: str) -> Figures:
    """From launching a process until its first reply, and the part of that after the imports."""
    async with Inbox(db):
        pass  # creating the file is no part of a start-up
    whole, opening = [], []
    for _ in range(3):
        start = time.perf_counter()
        worker = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, db, stdout=asyncio.subprocess.PIPE
        )
        assert worker.stdout is not None
        opening.append(float(await worker.stdout.readline()))
        whole.append(time.perf_counter() - start)
        await worker.wait()
    return {
        "start_ms": 1000 * statistics.median(whole),
        "open_ms": 1000 * statistics.median(opening),
    }


async def first_reply(db: str) -> None:
    start = time.perf_counter()
    async with Inbox(db, say_nothing, policy=POLICY) as inbox:
        message = await inbox.wait(await inbox.send(conversation_id(0), TEXT), timeout=60)
        require(message.state == "answered", f"the first message is {message.state}")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    asyncio.run(first_reply(sys.argv[1]))
