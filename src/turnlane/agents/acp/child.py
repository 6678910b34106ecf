"""An agent's process and those that it starts, none of which outlives this one."""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from typing import Self

EXIT_S = 2
LAST_WORDS_BYTES = 400
#: Its input closes when this process dies, however it dies. An agent may work on after its own has.
_GUARD = 'read _; kill -s KILL -- "-$0"'


class Child:
    def __init__(self, process: Process, guard: Process) -> None:
        self.process, self._guard = process, guard
        self._last_words = b""
        self.exited = asyncio.create_task(self._pass_errors_on())

    @classmethod
    async def start(cls, command: Sequence[str], env: Mapping[str, str]) -> Self:
        """In a group of its own, a Ctrl-C at the terminal does not cut the grace period short."""
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, start_new_session=True
        )
        guard = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _GUARD, str(process.pid), stdin=PIPE, start_new_session=True
        )
        return cls(process, guard)

    async def death(self, during: str) -> str:
        """How it went, once its connection has closed."""
        await asyncio.wait([self.exited], timeout=EXIT_S)
        status = self.process.returncode
        how = "closed its connection" if status is None else f"exited with status {status}"
        words = " ".join(self._last_words.decode(errors="replace").split())
        last = f" It last printed: {words}" if words else ""
        return f"The ACP agent {how} during {during}.{last}"

    async def stop(self) -> None:
        """Close its input, and then signal its whole group: a launcher has children."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        for sent in (signal.SIGTERM, signal.SIGKILL):
            await asyncio.wait([self.exited], timeout=EXIT_S)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, sent)
        with contextlib.suppress(ProcessLookupError):
            self._guard.kill()
        await self._guard.wait()
        await asyncio.wait([self.exited], timeout=EXIT_S)
        self.exited.cancel()

    async def _pass_errors_on(self) -> None:
        """Copy the agent's standard error to ours, keeping its end, until the agent exits."""
        assert self.process.stderr is not None
        while chunk := await self.process.stderr.read(65_536):
            self._last_words = (self._last_words + chunk)[-LAST_WORDS_BYTES:]
            sys.stderr.write(chunk.decode(errors="replace"))
        await self.process.wait()
