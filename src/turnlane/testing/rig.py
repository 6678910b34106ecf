"""An inbox on a temporary store and a virtual clock."""

import asyncio
import functools
import random
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from turnlane.core.errors import Invalid, RetryLater, Undeliverable
from turnlane.core.policy import Policy
from turnlane.core.types import WORK_STATES, Message, OutgoingKind
from turnlane.inbox import Inbox
from turnlane.runtime import outcomes
from turnlane.runtime.outgoing import Outgoing
from turnlane.runtime.seams import Seams
from turnlane.runtime.turn import Agent, Turn
from turnlane.testing.clock import Clock
from turnlane.testing.power import Power

#: Longer than the default lease, so that the next worker's start is cold on both stores.
DOWNTIME_S = 20
SETTLE_S = 2 * 3600
WAIT_S = 86_400

Errors = tuple[type[BaseException], ...]


class _Inbox(Inbox):
    async def wait(self, message: Message, timeout: float | None = None) -> Message:
        """On a virtual clock, a wait for what never comes would spin for ever."""
        try:
            async with asyncio.timeout(WAIT_S if timeout is None else None):
                return await super().wait(message, timeout)
        except TimeoutError:
            raise TimeoutError(
                "After a virtual day the message is still unanswered. If its turn has asked a "
                "question, use `rig.settle()` and answer that. To wait longer, give a `timeout`."
            ) from None


class Rig:
    """Use it with `async with`, or through the pytest fixture `turnlane_rig`.

    Time passes only when there is nothing to do, and then at once. The clock begins at `start`, or
    now. An agent's exception ends the test, unless it is one of those that are `expected`.
    """

    def __init__(self, *, start: datetime | None = None, expected: Errors = ()) -> None:
        self.expected = expected
        #: What the outbox has given to `deliver`, repeats included.
        self.delivered: list[Outgoing] = []
        self._start = start.timestamp() if start else None
        self._open: dict[Inbox, Power] = {}
        self._random = random.Random(0)
        self._exits = ExitStack()
        self._failure: BaseException | None = None
        self._test: asyncio.Task[Any] | None = None
        self._inbox: Inbox | None = None

    async def __aenter__(self) -> Self:
        self._clock = self._exits.enter_context(Clock(self._start))
        self._db = str(Path(self._exits.enter_context(tempfile.TemporaryDirectory())) / "test.db")
        own = self._clock.sockets()
        self._clock.is_real = lambda: self._is_working() and not self._clock.sockets() <= own
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._let_go()
        with self._exits:
            await asyncio.gather(*map(self._close, list(self._open)))
        self._raise_failure()

    def _let_go(self) -> None:
        test, self._test = self._test, None
        if self._failure and test:
            test.uncancel()

    def _raise_failure(self) -> None:
        self._let_go()
        failure, self._failure = self._failure, None
        if failure:
            raise failure from failure.__cause__

    @property
    def inbox(self) -> Inbox:
        """The one that was opened last. It is the same object after a restart."""
        return self._last()

    def _last(self) -> Inbox:
        if self._inbox is None:
            raise Invalid("The rig has no inbox yet. Call `await rig.open(agent)`.")
        return self._inbox

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._clock.now(), UTC)

    async def open(
        self, agent: Agent | None = None, policy: Policy | str = "unattended", **options: Any
    ) -> Inbox:
        """Open an inbox on the rig's store. The `options` are those of `Inbox`."""
        self._test = asyncio.current_task()
        if deliver := options.get("deliver", _nowhere):
            options["deliver"] = self._recording(self._watched(deliver, Undeliverable))
        if agents := options.get("agents"):
            options["agents"] = {name: self._watched_agent(each) for name, each in agents.items()}
        seams = Seams(now=self._clock.now, random=self._random)
        watched = agent and self._watched_agent(agent)
        self._inbox = _Inbox(self._db, watched, policy=policy, _seams=seams, **options)
        await self._enter(self._inbox)
        return self._inbox

    async def advance(self, time: float | timedelta) -> None:
        """Let so many seconds pass, with all that falls due in them."""
        await asyncio.sleep(time.total_seconds() if isinstance(time, timedelta) else time)
        await self._clock.settle()

    async def settle(self) -> None:
        """Run until all that is left waits for a person or a timer. Raises `TimeoutError`."""
        now = asyncio.get_running_loop().time
        began, quiet = now(), 0
        while quiet < 2:  # between a job and its parent, nothing shows for an instant
            await self._clock.settle()
            busy = await self._busy()
            quiet = 0 if busy else quiet + 1
            if busy and now() - began > SETTLE_S:
                raise TimeoutError(f"After {SETTLE_S:,} virtual seconds, {busy!r} is still busy.")
            await asyncio.sleep(max(0.05, (now() - began) / 100) if busy else 0)

    async def restart(self, down: float | timedelta = DOWNTIME_S) -> None:
        """Shut the inbox down as a deploy does, and open it again after `down`."""
        await self._close(inbox := self._last())
        self._clock.set_by(down.total_seconds() if isinstance(down, timedelta) else down)
        await self._enter(inbox)

    async def crash(self, down: float | timedelta = DOWNTIME_S) -> None:
        """End the inbox as a kill does, so that it stores nothing more, and open it again."""
        self._cut(self._last())
        await self.restart(down)

    def sent(self, kind: OutgoingKind = "reply") -> list[str]:
        """The texts of that kind in `delivered`."""
        return [outgoing.text for outgoing in self.delivered if outgoing.kind == kind]

    async def _busy(self) -> str | None:
        after = None
        while True:
            page = await self.inbox.conversations(after=after, limit=1000)
            for summary in page.items:
                if WORK_STATES & {*summary.states}:
                    return summary.id
                rows = (await self.inbox.outbox(summary.id)).items
                if {row.state for row in rows} - {"failed"} == {"pending"}:
                    return summary.id
            if page.next is None:
                return None
            after = str(page.next)

    def _is_working(self) -> bool:
        """Such an attempt, if a socket is open, may be waiting for a real server."""
        return any(inbox._engine and inbox._engine.is_working for inbox in self._open)

    def _power(self) -> Power:
        return Power(self._clock)

    async def _enter(self, inbox: Inbox) -> None:
        power = self._power()
        inbox._settings.seams.wrap_store = power.wrap
        await inbox.__aenter__()
        self._open[inbox] = power

    def _cut(self, inbox: Inbox) -> None:
        self._open[inbox].gone = True
        if inbox._engine:
            inbox._engine.give_up()

    async def _close(self, inbox: Inbox) -> None:
        try:
            await inbox.__aexit__(None, None, None)
        finally:
            del self._open[inbox]

    def _recording(self, deliver: Callable[[Outgoing], Awaitable[Any]]) -> Any:
        async def record(outgoing: Outgoing) -> None:
            await deliver(outgoing)
            self.delivered.append(outgoing)

        return record

    def _watched_agent(self, agent: Agent) -> Any:
        """A reply that is not one, and a turn that runs out of time, are its faults too."""

        @functools.wraps(agent)
        async def checked(turn: Turn) -> Any:
            try:
                outcomes.completed(reply := await agent(turn))
            except asyncio.CancelledError as cut:
                if turn._attempt.ending == "timeout":
                    late = TimeoutError(f"{turn!r} ran out of time.")
                    late.__cause__ = cut
                    self._notice(late)
                raise
            return reply

        return self._watched(checked)

    def _watched(self, function: Callable[[Any], Awaitable[Any]], *usual: type[Exception]) -> Any:
        @functools.wraps(function)
        async def watched(argument: Any) -> Any:
            try:
                return await function(argument)
            except BaseException as error:
                no_faults = (asyncio.CancelledError, GeneratorExit, RetryLater, *usual)
                if not isinstance(error, no_faults):
                    self._notice(error)
                raise

        return watched

    def _notice(self, error: BaseException) -> None:
        is_cut = any(power.gone for power in self._open.values())
        if self._failure or is_cut or isinstance(error, self.expected):
            return
        self._failure = error
        if self._test:
            self._test.cancel()


async def _nowhere(outgoing: Outgoing) -> None:
    return
