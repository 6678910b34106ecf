"""A chat door's life: its settings, its connection, and the way in for what arrives."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from traceback import format_exception
from typing import Any, Literal

from turnlane.core.errors import RetryLater, ShuttingDown, StoreUnavailable, Undeliverable
from turnlane.core.limits import check_id
from turnlane.core.policy import Policy, backoff
from turnlane.doors.chat import delivery, settings
from turnlane.doors.chat.arrival import Arrival
from turnlane.doors.chat.gaps import Gaps
from turnlane.doors.chat.health import Health
from turnlane.doors.chat.indicator import Indicator
from turnlane.doors.chat.intake import Intake
from turnlane.doors.chat.ordering import Ordering
from turnlane.doors.chat.platform import Disconnected, Platform
from turnlane.inbox.port import Port
from turnlane.runtime.doors import STEADY_S
from turnlane.runtime.outgoing import Outgoing
from turnlane.runtime.tasks import described


class ChatDoor(Platform):
    """Subclass it for a platform. Its conversations are `name:destination`, and follow `policy`.

    `allow` is the ids that reach the agent, or "everyone". Raises `Invalid` for a bad value.
    """

    #: What an id in `allow` looks like.
    id_pattern = r".+"
    port: Port

    def __init__(
        self,
        name: str,
        allow: Collection[int | str] | Literal["everyone"] | None,
        policy: Policy | str | dict[str, Any] = "unattended",
    ) -> None:
        self.name, self.policy = settings.checked_name(name), Policy.of(policy)
        self._allow = settings.checked_allow(self.title, allow, self.id_pattern)
        self._log = logging.getLogger(f"turnlane.{name}")
        self._tokens: list[str] = []
        self._failures = 0
        self._ordering: Ordering | None = None
        self._tasks: asyncio.TaskGroup | None = None
        self._sweep: asyncio.Task[None] | None = None

    # What a platform calls

    def token(self, given: str | None, variable: str, example: str) -> str:
        """The token that was given, or else the variable's. It is kept out of logs and errors."""
        self._tokens.append(settings.checked_token(self.name, given, variable, example))
        return self._tokens[-1]

    def url(self, given: str | None, default: str) -> str:
        """The `api_url` that was given, or else the default, with no slash at its end."""
        return settings.checked_url(self.title, default if given is None else given)

    def receive(self, arrival: Arrival) -> "asyncio.Future[None]":
        """Give an arrival its effect once, after those before it. Acknowledge it when that is done.

        It outlasts an outage of the store. Raises `Invalid` for an id that does not fit,
        `ShuttingDown`, or `StoreUnavailable` if too much waits.
        """
        check_id("conversation", f"{self.name}:{arrival.destination}")
        check_id("message id", arrival.id)
        if self._ordering is None:
            raise ShuttingDown("The door's inbox is not open.")
        return self._ordering.add(arrival.destination, arrival)

    def connected(self, detail: str, *, now: int | None = None) -> None:
        """Say that the connection works, before anything is received through it.

        With `now`, the `order` that a message written now would have, the door catches up.
        """
        self._health.connection("connected", detail)
        if now is None:  # a connection that is made and dropped again must still back off
            self._failures = 0
        elif self._tasks:
            self._gaps.begin(now)
            if self._sweep:
                self._sweep.cancel()
            self._sweep = self._tasks.create_task(self._catch_up())

    def fault(self, what: str) -> None:
        """Show trouble that does not end the connection, such as an event that cannot be parsed."""
        self._health.fault(what)

    async def listen(self) -> None:
        self.connected("It waits to be called")
        await asyncio.Event().wait()

    # What the inbox calls

    async def attach(self, port: Port) -> None:
        self.port = port
        self._health = Health(self.title, self._log, self._redact)
        self._gaps = Gaps(port, self, self.fault)
        self._intake = Intake(port, self, self.name, self._allow, self._log, self.fault)
        self._ordering = Ordering(port, self._work)

    async def run(self, port: Port) -> None:
        self._gaps, self._failures = Gaps(port, self, self.fault), 0
        await self._gaps.load()
        async with self.opened():
            try:
                async with asyncio.TaskGroup() as self._tasks:
                    indicator = Indicator(port, self, self.name, self._tasks)
                    self._tasks.create_task(indicator.watch())
                    self._tasks.create_task(self._health.keep_reporting(port))
                    await self._keep_listening()
            finally:
                self._tasks = None
                if self._ordering:
                    await self._ordering.cancel()

    async def deliver(self, outgoing: Outgoing, destination: str) -> None:
        if self._tasks is None:
            raise RetryLater(0.5, f"the door {self.name!r} has not started")
        try:
            await delivery.deliver(self, outgoing, destination)
        except Exception as error:
            if not any(token in "".join(format_exception(error)) for token in self._tokens):
                raise
            told = self._redact(described(error))
            if isinstance(error, RetryLater):
                raise RetryLater(error.seconds, told) from None
            raise (Undeliverable if isinstance(error, Undeliverable) else OSError)(told) from None

    async def _keep_listening(self) -> None:
        now = asyncio.get_running_loop().time
        while True:
            began, wait = now(), None
            try:
                await self.listen()
            except ShuttingDown:
                await asyncio.Event().wait()  # replies still go out, until the door is stopped
            except Disconnected as trouble:
                self._health.connection(trouble.state, str(trouble))
                wait = trouble.retry_after
            except Exception as error:
                self._health.connection(
                    "unreachable", f"{described(error)}. The door keeps trying."
                )
            self._failures = 1 if now() - began > STEADY_S else self._failures + 1
            await asyncio.sleep(wait or backoff(self._failures))

    async def _catch_up(self) -> None:
        async def visit(destination: str) -> None:
            while self._ordering:
                with suppress(StoreUnavailable):
                    await self._ordering.add(destination, None)
                    return
                await asyncio.sleep(backoff(1))

        with suppress(ShuttingDown):
            await self._gaps.sweep(visit)

    async def _work(self, destination: str, together: list[Arrival]) -> None:
        gaps = self._gaps
        await gaps.close(destination, lambda missed: self._commit([missed]))
        allowed = await self._commit(together)
        if self._ordering and self._ordering.count <= max(len(together), 1):
            gaps.settle()
        if allowed or all(arrival.addressed for arrival in together):  # strangers' talk is free
            await gaps.save()

    async def _commit(self, together: list[Arrival]) -> list[Arrival]:
        """Returns those that were allowed."""
        allowed = [arrival for arrival in together if self._intake.allows(arrival)]
        if allowed and allowed[0].kind == "message" and not allowed[0].in_group:
            await self._gaps.know(allowed[0].destination)
        for failures in count(1):
            try:
                await self._intake.admit(allowed)
            except StoreUnavailable:
                await asyncio.sleep(backoff(failures))
                continue
            except ShuttingDown:
                raise
            except Exception as error:
                # It would fail the same way again, and all later ones would wait behind it.
                self._log.exception("Skipped the arrival %r.", together[0].id)
                self.fault(f"Skipped an arrival that failed with {type(error).__name__}.")
            break
        for arrival in together:
            if arrival.kind == "message":
                self._gaps.advance(arrival, arrival in allowed)
        return allowed

    def _redact(self, text: str) -> str:
        for token in self._tokens:
            text = text.replace(token, "<token>")
        return text
