"""A library program in a real process, which a test commands and then kills.

`Program` is the test's side. Run as a module, this file is the other side: it opens an inbox and
calls the methods that arrive on its standard input.
"""

import asyncio
import contextlib
import itertools
import json
import os
import resource
import runpy
import signal
import sys
import time
from pathlib import Path
from typing import Any

import msgspec

from tests.support.faults import Faults
from turnlane.core.errors import BY_CODE, TurnlaneError
from turnlane.core.policy import Policy
from turnlane.testing.clock import Clock

ROOT = Path(__file__).parents[2]
JOURNAL = "TURNLANE_TEST_JOURNAL"
DEADLINE_S = 60
LINE_BYTES = 64 * 1024 * 1024


class Died(Exception):
    """The process ended before it answered."""


def note(line: str) -> None:
    """From inside the program: record an effect where a kill cannot undo it."""
    with open(os.environ[JOURNAL], "a", encoding="utf-8") as journal:
        journal.write(json.dumps(line) + "\n")


def die() -> None:
    """From inside the program: SIGKILL, here and now."""
    os.kill(os.getpid(), signal.SIGKILL)


class Program:
    """`await program.call("send", "c", "hi")` is `inbox.send("c", "hi")` there, as JSON.

    `agent` is a module-level function of any file, and so are `deliver` and the `renderers`.
    Other options are `Inbox`'s, with `policy` as a name or a dict. Programs that share a
    `journal` file add to the same notes. With a `clock`, the two sides keep one wall time.
    """

    def __init__(self, db: str, agent: Any, journal: Path, clock: Clock | None = None, **options):
        self._setup = {"db": db, "agent": agent, **options}
        self._journal = journal
        self._clock = clock
        self._still = clock.busy if clock else contextlib.nullcontext

    async def start(self) -> "Program":
        """Return once the inbox is open. Raises what opening it raised, or `Died`."""
        self._skew = self._clock.now() - time.time() if self._clock else None
        setup = json.dumps([self._setup, self._skew], default=_address)
        with self._still():
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", __name__, setup),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                cwd=ROOT,
                env=os.environ | {JOURNAL: str(self._journal)},
                limit=LINE_BYTES,
            )
        await self._answer()
        return self

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """One call at a time. Raises the inbox's refusal, or `Died`."""
        self.process.stdin.write(json.dumps([method, arguments, keywords]).encode() + b"\n")
        return await self._answer()

    async def die_at_commit(self, count: int, moment: str) -> None:
        """Have the process kill itself "before" or "after" its `count`th commit from now."""
        await self.call("die_at_commit", count, moment)

    async def limit_files(self, size: int | None) -> None:
        """Have the system refuse the process any write past `size` bytes, as a full disk does."""
        await self.call("limit_files", size)

    @property
    def notes(self) -> list[str]:
        lines = self._journal.read_text().splitlines() if self._journal.exists() else []
        return [json.loads(line) for line in lines]

    async def noted(self, line: str, times: int = 1) -> None:
        """Wait until the program has noted `line`."""
        deadline = time.monotonic() + DEADLINE_S
        while self.notes.count(line) < times:
            assert time.monotonic() < deadline, f"{line!r} is not among {self.notes}"
            await asyncio.to_thread(time.sleep, 0.01)

    async def kill(self) -> None:
        """SIGKILL it, unless it has ended, and wait until it has."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGKILL)
        await self.ended()

    async def ended(self) -> int:
        """Wait for the process to end, and return its exit code."""
        with self._still():
            code = await self.process.wait()
        if self._clock:
            self._clock.set_by(max(0.0, time.time() + self._skew - self._clock.now()))
            self._clock = None
        return code

    async def _answer(self) -> Any:
        with self._still():
            line = await self.process.stdout.readline()
        if not line.endswith(b"\n"):
            raise Died(f"The program ended with {await self.ended()}.")
        code, value = json.loads(line)
        if code:
            raise BY_CODE[code](value)
        return value


def _address(function: Any) -> dict[str, str]:
    return {"file": function.__code__.co_filename, "function": function.__name__}


def _resolve(value: dict[str, Any]) -> Any:
    return runpy.run_path(value["file"])[value["function"]] if "function" in value else value


def _say(code: str | None, value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode([code, value]) + b"\n")
    sys.stdout.buffer.flush()


async def _serve(options: dict[str, Any], skew: float | None) -> None:
    from turnlane.inbox import Inbox
    from turnlane.runtime.seams import Seams

    faults = Faults()

    async def die_at_commit(count: int, moment: str) -> None:
        seen = itertools.count(1)
        faults.watch = lambda now: die() if now == moment and next(seen) == count else None

    async def limit_files(size: int | None) -> None:
        unlimited = resource.RLIM_INFINITY
        resource.setrlimit(resource.RLIMIT_FSIZE, (size or unlimited, unlimited))

    own = {"die_at_commit": die_at_commit, "limit_files": limit_files}
    clock = {} if skew is None else {"now": lambda: time.time() + skew}
    options["policy"] = Policy.of(options.get("policy", "unattended"))
    commands = asyncio.StreamReader(limit=LINE_BYTES)
    protocol = asyncio.StreamReaderProtocol(commands)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async with Inbox(**options, _seams=Seams(wrap_store=faults.wrap, **clock)) as inbox:
        _say(None, None)
        while line := await commands.readline():
            name, arguments, keywords = json.loads(line)
            method = own.get(name) or getattr(inbox, name)
            try:
                _say(None, await method(*arguments, **keywords))
            except TurnlaneError as error:
                _say(error.code, str(error))


if __name__ == "__main__":
    try:
        asyncio.run(_serve(*json.loads(sys.argv[1], object_hook=_resolve)))
    except TurnlaneError as refusal:
        _say(refusal.code, str(refusal))
