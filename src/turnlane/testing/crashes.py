"""Runs a scenario again and again, with a crash at each commit in turn."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any, cast

from turnlane.core.errors import NotResumable, Stale, TurnlaneError, Uncertain
from turnlane.core.policy import Policy
from turnlane.inbox import Inbox
from turnlane.runtime.tasks import described
from turnlane.runtime.turn import Agent
from turnlane.testing.rig import DOWNTIME_S, Errors, Rig

Scenario = Callable[[Rig], Awaitable[Iterable[object]]]


@dataclass(frozen=True)
class Finding:
    """With a crash at `point`, the `effect` happened `times`, and with none `usually`."""

    point: str
    effect: str
    times: int
    usually: int

    def __repr__(self) -> str:
        happened = {0: "never happened", 1: "happened once", 2: "happened twice"}
        what = happened.get(self.times, f"happened {self.times} times")
        usually = "" if self.usually == 1 else f", and not {self.usually} times,"
        return f"{self.effect} {what}{usually} with a crash at={self.point!r}"


async def crash_at_each_commit(
    scenario: Scenario, *, at: str | None = None, expected: Errors = ()
) -> list[Finding]:
    """Compare the side effects that `await scenario(rig)` returns, with each crash and with none.

    The inbox starts again by itself, and a call that the crash cut is repeated, as a client would
    repeat it. `at` is a finding's `point`: only that crash is tried, and its error is raised.
    """
    start = datetime.now(UTC)

    async def run(point: str | None) -> tuple[Counter[str], list[str]]:
        async with _CrashingRig(start, (Uncertain, *expected), point) as rig:
            effects = await scenario(rig)
            await rig.settle()
            points = list(rig.points)
        if effects is None:
            raise TypeError("The scenario must return its side effects, such as a list of charges.")
        return Counter(map(repr, effects)), points

    usual, points = await run(None)
    if at is not None and at not in points:
        raise ValueError(f"The scenario has no point {at!r}. Its last is {points[-1:]}.")
    findings, log = [], logging.getLogger("turnlane")
    was_disabled, log.disabled = log.disabled, at is None
    try:
        for point in points if at is None else [at]:
            try:
                effects, _ = await run(point)
            except Exception as error:
                if at is not None:
                    raise
                effects = usual + Counter([described(error)])
            differing = (each for each in usual | effects if effects[each] != usual[each])
            findings += [Finding(point, each, effects[each], usual[each]) for each in differing]
    finally:
        log.disabled = was_disabled
    return findings


class _CrashingRig(Rig):
    def __init__(self, start: datetime, expected: Errors, point: str | None) -> None:
        super().__init__(start=start, expected=expected)
        self.points: list[str] = []
        self._point, self._ids = point, count(1)
        self.recovery: asyncio.Task[None] | None = None

    async def open(
        self, agent: Agent | None = None, policy: Policy | str = "unattended", **options: Any
    ) -> Inbox:
        await super().open(agent, policy, **options)
        return self.inbox

    @property
    def inbox(self) -> Inbox:
        return cast(Inbox, _Patient(super().inbox, self))

    async def restart(self, down: Any = DOWNTIME_S) -> None:
        await self.recovered()
        await super().restart(down)

    async def crash(self, down: Any = DOWNTIME_S) -> None:
        await self.recovered()
        await super().crash(down)

    async def __aexit__(self, *exception: object) -> None:
        self._point = None
        try:
            await self.recovered()
        finally:
            await super().__aexit__(*exception)

    async def _enter(self, inbox: Inbox) -> None:
        await super()._enter(inbox)
        self._open[inbox].watch = lambda moment: self._reach(inbox, moment)

    def _reach(self, inbox: Inbox, moment: str) -> None:
        if inbox._backend.committer.is_admitting:
            self.points.append(f"{moment} commit {len(self.points) // 2 + 1}")
            if self.points[-1] == self._point:
                self._point = None
                self._cut(inbox)
                self.recovery = asyncio.create_task(Rig.restart(self))

    async def recovered(self) -> None:
        if self.recovery:
            await asyncio.shield(self.recovery)

    def new_id(self) -> str:
        return f"call-{next(self._ids)}"


class _Patient:
    """An inbox whose calls outlast the crash."""

    def __init__(self, inbox: Inbox, rig: _CrashingRig) -> None:
        self._inbox, self._rig = inbox, rig

    def __getattr__(self, name: str) -> Any:
        method, rig = getattr(self._inbox, name), self._rig
        if not inspect.iscoroutinefunction(method):
            return method

        async def call(*arguments: Any, **keywords: Any) -> Any:
            if name in ("send", "post", "schedule", "rewind") and keywords.get("id") is None:
                keywords["id"] = rig.new_id()
            await rig.recovered()
            before = rig.recovery
            try:
                result = await method(*arguments, **keywords)
                if rig.recovery is before or name not in ("wait", "message"):
                    return result
            except TurnlaneError:
                if rig.recovery is before:
                    raise
            await rig.recovered()
            try:
                return await method(*arguments, **keywords)
            except (Stale, NotResumable):  # the first call had its effect
                conversation = arguments[0] if arguments else keywords["conversation"]
                return await self._inbox.status(conversation)

        return call
