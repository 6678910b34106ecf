"""The work that every system is given, and the record which shows that it was done."""

import asyncio
import inspect
import itertools
import resource
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

CONVERSATIONS = 200
SENDERS = 64
MESSAGE_BYTES = 200
TEXT = "x" * MESSAGE_BYTES
PATIENCE_S = 60

Figures = dict[str, float]
#: Takes a conversation and a text, and returns once that is durable. It may be async or blocking.
Send = Callable[[str, str], Any]
Handle = Callable[[str], None]


class WrongResult(Exception):
    """A system lost, repeated or reordered a message, so its figures mean nothing."""


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise WrongResult(problem)


def conversation_id(number: int) -> str:
    return f"chat-{number:06}"


class Ledger:
    """Numbers each conversation's messages, and records what the handler sees.

    A conversation has one sender, so its order is defined and threads need no lock here.
    """

    def __init__(self) -> None:
        # Spaced out, so that in a full store they lie scattered among the other conversations.
        self.conversations = [conversation_id(n * 500) for n in range(CONVERSATIONS)]
        self._sent = dict.fromkeys(self.conversations, 0)
        self._seen: dict[str, list[int]] = {name: [] for name in self.conversations}
        self.last_handled = 0.0

    @property
    def sent(self) -> int:
        return sum(self._sent.values())

    @property
    def handled(self) -> int:
        return sum(map(len, self._seen.values()))

    def next_text(self, conversation: str) -> str:
        number = self._sent[conversation]
        self._sent[conversation] += 1
        return f"{conversation} {number} ".ljust(MESSAGE_BYTES, "x")

    def handle(self, text: str) -> None:
        conversation, number, _ = text.split(" ")
        self.last_handled = time.perf_counter()
        self._seen[conversation].append(int(number))

    async def drained(self) -> None:
        """Wait until all that was sent has been handled. Raises unless once each and in order."""

        async def caught_up() -> bool:
            return self.handled >= self.sent

        await until(caught_up, "some messages were never handled")
        for conversation, seen in self._seen.items():
            expected = list(range(self._sent[conversation]))
            require(seen == expected, f"{conversation} was handled in the order {seen}")


async def until(holds: Callable[[], Awaitable[bool]], problem: str, every: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not await holds():
        require(time.monotonic() < deadline, problem)
        await asyncio.sleep(every)


async def send_for(seconds: float, send: Send, ledger: Ledger, senders: int = SENDERS) -> float:
    """Send for that long, as tasks or as threads. Returns acknowledgements a second."""
    before, start = ledger.sent, time.perf_counter()

    def share(sender: int) -> Iterator[tuple[str, str]]:
        for conversation in itertools.cycle(ledger.conversations[sender::senders]):
            if time.perf_counter() - start >= seconds:
                return
            yield conversation, ledger.next_text(conversation)

    async def as_task(sender: int) -> None:
        for conversation, text in share(sender):
            await send(conversation, text)

    def as_thread(sender: int) -> None:
        for conversation, text in share(sender):
            send(conversation, text)

    if inspect.iscoroutinefunction(send):
        await asyncio.gather(*map(as_task, range(senders)))
    else:
        with ThreadPoolExecutor(senders) as threads:
            run = asyncio.get_running_loop().run_in_executor
            await asyncio.gather(*(run(threads, as_thread, n) for n in range(senders)))
    return (ledger.sent - before) / (time.perf_counter() - start)


async def each(count: int, command: Callable[[int], Awaitable[object]], at_once: int = 256) -> None:
    """Run a command for every number below `count`, to set a store up."""
    numbers = iter(range(count))

    async def take() -> None:
        for number in numbers:
            await command(number)

    await asyncio.gather(*(take() for _ in range(at_once)))


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> float:
    """The most resident memory that this process, or an ended child of it, has had."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(who).ru_maxrss * unit / 1e6
