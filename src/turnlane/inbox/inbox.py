"""The one public boundary: every door and the library call the same commands."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from turnlane import tracing
from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.policy import Policy
from turnlane.core.types import Access, Tool
from turnlane.inbox.backend import Backend
from turnlane.inbox.commands import Commands
from turnlane.inbox.port import CoreDoor, Door, connect
from turnlane.inbox.reads import not_open
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.engine import Engine, Settings
from turnlane.runtime.measures import Measures
from turnlane.runtime.outgoing import Deliverer
from turnlane.runtime.rendering import Renderer
from turnlane.runtime.seams import Seams
from turnlane.runtime.spans import traced
from turnlane.runtime.turn import Agent, Toolset, Turn
from turnlane.store import SCHEMA, check_schema, is_postgres_url

if TYPE_CHECKING:
    from starlette.types import ASGIApp

HOUR_S = 3600
WEEK_S = 7 * 24 * HOUR_S


class Inbox(Commands):
    """A durable inbox, and with an `agent` a worker that runs its turns.

    `db` is a SQLite path or a `postgresql://` URL. `concurrency` limits this worker's turns,
    `grace` is how long an attempt has to exit, `lease` how long a silent worker is trusted, and
    `retention` how long updates and receipts are kept. Durations are seconds.

    `agents` are further agents by name, `tools` what `turnlane.tools` makes, and `schema` where
    the tables are on PostgreSQL.

    Raises `Invalid` for a wrong argument. Entering it opens the store and recovers what was cut,
    or raises `StoreUnavailable`.
    """

    def __init__(
        self,
        db: str | os.PathLike[str],
        agent: Agent | None = None,
        *,
        policy: Policy | str = "unattended",
        concurrency: int = 64,
        grace: float = 5,
        lease: float = 15,
        deliver: Deliverer | None = None,
        doors: Sequence[Door] = (),
        renderers: Mapping[str, Renderer] | None = None,
        retention: float = WEEK_S,
        agents: Mapping[str, Agent] | None = None,
        tools: Sequence[Toolset] = (),
        schema: str = SCHEMA,
        _seams: Seams | None = None,
    ) -> None:
        super().__init__()
        self._agents, self._toolsets = _check_agents(agent, agents), _check_tools(tools)
        if deliver is not None:
            _check_async("`deliver`", deliver, "outgoing")
        if not isinstance(renderers or {}, Mapping):
            raise Invalid("`renderers` must map each source's name to an async function.")
        for source, renderer in (renderers or {}).items():
            _check_async(f"The renderer of {source!r}", renderer, "key", "notices", "dropped")
        if not limits.check_seconds("lease", lease):
            raise Invalid("The lease must be more than 0 seconds.")
        if limits.check_seconds("retention", retention) < HOUR_S:
            raise Invalid(f"The retention must be at least an hour: {HOUR_S} seconds.")
        self._doors = _check_doors(doors)
        self._engine: Engine | None = None
        self._settings = Settings(
            _check_db(db),
            check_schema(schema),
            list(self._agents),
            Policy.of(policy).rules,
            {door.name: door.policy.rules for door in self._doors},
            limits.check_count("concurrency", concurrency, 1),
            limits.check_seconds("grace", grace),
            lease,
            deliver,
            dict(renderers or {}),
            retention,
            _seams or Seams(),
        )

    async def __aenter__(self) -> Self:
        if self._engine and self._engine.is_open:
            raise Invalid("This inbox is already open.")

        def tools(turn: Turn) -> list[Tool]:
            own = [tool for toolset in self._toolsets for tool in toolset(turn)]
            return own + engine.doors.tools(turn.conversation)

        def run_agent(attempt: Attempt) -> Awaitable[object]:
            agent, turn = (
                self._agents[attempt.launch.agent],
                Turn(attempt, engine.reader, self, tools),
            )
            return traced(agent, turn, attempt) if tracing.is_on() else agent(turn)

        engine = self._engine = Engine(self._settings, run_agent)
        backend = Backend(
            engine.committer,
            engine.reader,
            engine.feed,
            engine.ids,
            engine.tasks,
            asyncio.get_running_loop(),
        )
        self._opened = backend
        for door in self._doors:
            engine.doors.by_name[door.name] = connect(door, self, backend)
        await engine.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._engine and self._engine.is_open:
            await self._engine.close()

    async def shutdown(self) -> None:
        """Stop admitting, give running attempts the grace period, and end the update streams.

        The rest are recorded as interrupted. Reads work until the `async with` block ends.
        """
        if self._engine and self._engine.is_open:
            await self._engine.shutdown()

    @property
    def healthy(self) -> bool:
        """Whether it admits, its last commit worked, and every task that it needs is running."""
        return self._ailment is None

    @property
    def _ailment(self) -> str | None:
        return self._engine.ailment if self._engine else str(not_open())

    async def measure(self) -> Measures:
        """What `/metrics` shows. It works while the store is down, without the store's part."""
        if self._engine is None:
            raise not_open()
        return await self._engine.gauges.measure()

    def asgi(self, *, authorize: Callable[[Any, Any], Awaitable[Access | None]]) -> "ASGIApp":
        """The HTTP routes, the console and the metrics, to mount in Starlette or FastAPI.

        `await authorize(request, conversation)` returns an `Access`, or `None` to refuse.
        """
        from turnlane.doors.http import mount

        _check_async("`authorize`", authorize, "request", "conversation")
        return mount(self, authorize)


def _check_async(what: str, function: Any, *parameters: str) -> None:
    example = f"`async def f({', '.join(parameters)})`"
    call = getattr(type(function), "__call__", None)  # noqa: B004
    if not (inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(call)):
        raise Invalid(f"{what} is not an async function. Define it as {example}.")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise Invalid(f"{what} takes other arguments. Define it as {example}.") from None


def _check_agents(own: Agent | None, named: Mapping[str, Agent] | None) -> dict[str, Agent]:
    if own is not None:
        _check_async("The agent", own, "turn")
    if not isinstance(named or {}, Mapping):
        raise Invalid("`agents` must map each name to an async function.")
    for name, agent in (named or {}).items():
        _check_async(f"The agent {limits.check_id('agent name', name)!r}", agent, "turn")
    return {**({} if own is None else {"": own}), **(named or {})}


def _check_tools(tools: Sequence[Toolset]) -> tuple[Toolset, ...]:
    if not isinstance(tools, list | tuple) or any(
        inspect.isclass(each) or not callable(each) for each in tools
    ):
        raise Invalid("`tools` must be a list such as [turnlane.tools.Timers()].")
    return tuple(tools)


def _check_db(db: object) -> str:
    path = os.fspath(db) if isinstance(db, os.PathLike) else db
    if not isinstance(path, str) or path in ("", ":memory:") or "\0" in path:
        raise Invalid("`db` must be the path of a file, or a postgresql:// URL.")
    scheme, is_url, _ = path.partition("://")
    if is_url and not is_postgres_url(path):
        raise Invalid(f"`db` cannot be a {scheme}:// URL. Give a path, or a postgresql:// URL.")
    return path


def _check_doors(doors: Sequence[Door]) -> tuple[Door, ...]:
    if not isinstance(doors, list | tuple) or not all(hasattr(d, "deliver") for d in doors):
        raise Invalid("`doors` must be a list of doors, such as [Telegram(...)].")
    for door in doors:
        kind = type(door).__name__
        if not getattr(door, "name", None) or not isinstance(getattr(door, "policy", None), Policy):
            raise Invalid(f"The door {kind} needs a `name`, and a `policy` that is a Policy.")
        if not isinstance(door, CoreDoor):
            limits.check_id("door name", door.name)
        _check_async(f"{kind}.run", getattr(door, "run", None), "port")
        _check_async(f"{kind}.deliver", door.deliver, "outgoing", "destination")
    names = [door.name for door in doors]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Invalid(f"Two doors are named {repeated[0]!r}. Give each its own name.")
    return tuple(doors)
