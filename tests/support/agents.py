"""An agent that a test drives, one action at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

#: How long a test waits for an attempt. On virtual time the wait costs nothing.
DEADLINE_S = 90


class Attempt:
    """One run of the agent function. Each action runs inside the attempt's own task."""

    def __init__(self, turn: Any) -> None:
        self.turn = turn
        self.texts = [message.text for message in turn.messages]
        self.started = asyncio.get_running_loop().time()
        self.cancelled = False
        self._actions: asyncio.Queue = asyncio.Queue()

    def do(self, action: Callable[[Any], Awaitable[Any]]) -> asyncio.Future:
        """Run `await action(turn)`. The future gets its result or its error; the attempt stays."""
        outcome = asyncio.get_running_loop().create_future()
        self._actions.put_nowait((action, outcome))
        return outcome

    async def fold(self, accept: Any = None) -> list[str]:
        """A checkpoint. Returns the texts that it took."""
        return [entry.text for entry in await self.do(lambda turn: turn.fold(accept))]

    async def stream(self, text: str) -> None:
        await self.do(lambda turn: turn.stream(text))

    async def history(self) -> list[tuple[str, str]]:
        """The kind and text of each item."""
        return [(item.kind, item.text) for item in await self.do(lambda turn: turn.history())]

    async def end(self, outcome: Any = "done") -> None:
        """Return `outcome`, or raise it if it is an exception. On virtual time, also settles."""
        self._actions.put_nowait((None, outcome))
        await asyncio.sleep(1e-3)

    async def obey(self) -> Any:
        try:
            while True:
                action, outcome = await self._actions.get()
                if action is None:
                    break
                try:
                    outcome.set_result(await action(self.turn))
                except Exception as error:
                    outcome.set_exception(error)
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


class Puppet:
    """Pass `puppet.run` as the agent. `attempts` records every run.

    With a `script`, each attempt is `await script(turn)`. Without, it waits for the test.
    """

    def __init__(self, script: Callable[[Any], Awaitable[Any]] | None = None) -> None:
        self.script = script
        self.attempts: list[Attempt] = []
        self._unseen: asyncio.Queue[Attempt] = asyncio.Queue()

    async def run(self, turn: Any) -> Any:
        attempt = Attempt(turn)
        self.attempts.append(attempt)
        if self.script:
            return await self.script(turn)
        self._unseen.put_nowait(attempt)
        return await attempt.obey()

    async def next(self) -> Attempt:
        """The next attempt that the test has not yet been handed."""
        async with asyncio.timeout(DEADLINE_S):
            return await self._unseen.get()

    @property
    def read(self) -> list[list[str]]:
        """The texts that each attempt started with."""
        return [attempt.texts for attempt in self.attempts]


async def echo(turn: Any) -> str:
    """A script, or an agent, that answers at once."""
    return f"re: {turn.text}"
