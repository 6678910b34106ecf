"""The commands that wait for a batch, and which of them the next batch takes.

They go in the order that they came, with one exception. A conversation that has more than its
share of a batch, or whose commands were postponed, waits in a line of its own, so that the others
pass it. Its own commands always keep their order.
"""

import asyncio
from bisect import insort
from collections import Counter, deque
from collections.abc import Iterable
from itertools import count, islice
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from turnlane.core.limits import MIB
from turnlane.core.machine.command import Command
from turnlane.core.machine.tables import Need

BATCH_COMMANDS = 256
BATCH_BYTES = 4 * MIB
#: One conversation's share of a batch.
SHARE_COMMANDS = 128
#: A command larger than this is committed by itself, with an ordinary batch before the next one.
LARGE_BYTES = MIB
#: How many commands one `take` may move to their conversations' own lines.
DIVERTED_AT_ONCE = 4096

#: What becomes of a command that cannot be stored. `once` is refused. `kept` is tried again after
#: an outage, and shelved after a fault of its conversation. `shelved` is refused in an outage, and
#: after a fault it is shelved and answered with `None`. `chosen` is the scheduler's, which will
#: choose it again, so it never waits.
Persistence = Literal["once", "kept", "shelved", "chosen"]


class Waiting(Struct, eq=False):
    """A command with the future for its answer. `number` is its place in the order of arrival."""

    command: Command[Any]
    answer: "asyncio.Future[Any]"
    persistence: Persistence
    number: int
    size: int

    def resolve(self, result: Any) -> None:
        if not self.answer.done():
            self.answer.set_result(result)

    def refuse(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)
            self.answer.exception()  # nobody need await an answer, so asyncio must not warn of it


_by_number = attrgetter("number")


class CommandQueue:
    def __init__(self) -> None:
        self._loop, self._numbers = asyncio.get_running_loop(), count()
        self._shared: deque[Waiting] = deque()
        self._own: dict[str, deque[Waiting]] = {}
        #: The line that holds a command for each stored route, which later ones must follow.
        self._routes: dict[Need, str] = {}
        self._last_was_large = False

    def __bool__(self) -> bool:
        return bool(self._shared or self._own)

    def make(self, command: Command[Any], persistence: Persistence) -> Waiting:
        answer = self._loop.create_future()
        return Waiting(command, answer, persistence, next(self._numbers), command.size())

    def append(self, waiting: Waiting) -> None:
        self._shared.append(waiting)

    def put_back(self, taken: Iterable[Waiting]) -> None:
        """Return commands, each ahead of all that came after it."""
        for waiting in sorted(taken, key=_by_number, reverse=True):
            if self._line_of(waiting) in self._own:
                self.divert(waiting)
            else:
                self._shared.appendleft(waiting)

    def divert(self, waiting: Waiting) -> None:
        """Have a command wait in its conversation's own line."""
        if waiting.persistence == "chosen":
            return
        name = self._line_of(waiting)
        line = self._own.setdefault(name, deque())
        if not line or line[-1].number < waiting.number:
            line.append(waiting)
        else:
            insort(line, waiting, key=_by_number)
        if route := waiting.command.finder():
            self._routes[route] = name

    def is_behind(self, waiting: Waiting) -> bool:
        """Whether an earlier command that it must follow waits in a conversation's own line."""
        line = self._own.get(self._line_of(waiting)) if self._own else None
        return line is not None and line[0].number < waiting.number

    def _line_of(self, waiting: Waiting) -> str:
        route = waiting.command.finder() if self._routes else None
        name = self._routes.get(route) if route else None
        return name if name in self._own else waiting.command.conversation

    def remove(self, persistence: Persistence | None = None) -> list[Waiting]:
        """Take out every command of this persistence, or all."""
        removed: list[Waiting] = []
        for line in (self._shared, *self._own.values()):
            everything = list(line)
            line.clear()
            for waiting in everything:
                (removed if persistence in (None, waiting.persistence) else line).append(waiting)
        self._own = {name: line for name, line in self._own.items() if line}
        return sorted(removed, key=_by_number)

    def take(self) -> list[Waiting]:
        """The next batch's commands. It may be none, if only those that go alone are left."""
        if not self._own:
            self._routes.clear()
        elif not self._last_was_large and (large := self._take_large()):
            self._last_was_large = True
            return [large]
        self._last_was_large = False
        if (
            self._shared
            and self._shared[0].command.traits.alone
            and not self.is_behind(self._shared[0])
        ):
            return [self._shared.popleft()]
        taken = self._take_own() if self._own else []
        self._take_shared(taken)
        return taken

    def _take_large(self) -> Waiting | None:
        name = next((name for name, line in self._own.items() if goes_alone(line[0])), None)
        if name is None:
            return None
        line = self._own.pop(name)
        waiting = line.popleft()
        if line:
            self._own[name] = line  # to the back
        return waiting

    def _take_own(self) -> list[Waiting]:
        """Up to half a batch, from the conversations' own lines in rotation."""
        taken: list[Waiting] = []
        share, size = max(SHARE_COMMANDS // len(self._own), 1), 0
        for name in list(islice(self._own, SHARE_COMMANDS)):
            line = self._own[name]
            if goes_alone(line[0]):
                continue
            if size > BATCH_BYTES // 2:
                break
            del self._own[name]
            for _ in range(share):
                if not line or goes_alone(line[0]) or size > BATCH_BYTES // 2:
                    break
                taken.append(waiting := line.popleft())
                size += waiting.size
            if line:
                self._own[name] = line
        return taken

    def _take_shared(self, taken: list[Waiting]) -> None:
        shared, diverted = self._shared, 0
        size = sum([waiting.size for waiting in taken])
        crowded = len(shared) + len(taken) > SHARE_COMMANDS
        shares = Counter(waiting.command.conversation for waiting in taken) if crowded else None
        while shared and len(taken) < BATCH_COMMANDS and size < BATCH_BYTES:
            waiting = shared[0]
            over_share = (
                shares is not None and shares[waiting.command.conversation] >= SHARE_COMMANDS
            )
            if over_share or waiting.size > LARGE_BYTES or (self._own and self.is_behind(waiting)):
                self.divert(shared.popleft())
                if (diverted := diverted + 1) == DIVERTED_AT_ONCE:
                    return
            elif waiting.command.traits.alone:
                return
            else:
                taken.append(shared.popleft())
                size += waiting.size
                if shares is not None:
                    shares[waiting.command.conversation] += 1


def goes_alone(waiting: Waiting) -> bool:
    return waiting.size > LARGE_BYTES or waiting.command.traits.alone
