"""On a shared store: carries grants and tool calls from any worker to a source's holder."""

import asyncio
import contextlib
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from turnlane.core.delivery import calls
from turnlane.core.errors import NotDone, QueueFull, TurnlaneError
from turnlane.core.events import sources
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, ALL_WORKERS, WORKERS
from turnlane.core.workers.leases import NEVER
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.connection import CONNECT_S, Connection
from turnlane.doors.mcpl.rpc import Json
from turnlane.doors.mcpl.tools import CALL_S

SLOW_POLL_S = 2.0
#: For a caller that waits, and for a holder while there are other workers.
POLL_S = 0.2

Run = Callable[[Json], Awaitable[str]]


class _News(NamedTuple):
    has_company: bool
    has_calls: bool
    allowed: list[str]


def is_shared(state: State) -> bool:
    me = state.get(WORKERS, state.host.worker)
    return me is None or me.expires != NEVER


def follow(
    binding: Binding, connection: Connection, run: Run, refresh: Callable[[], Awaitable[None]]
) -> None:
    """Runs on every worker. The holder takes what others have left, and they `refresh`."""
    seconds = SLOW_POLL_S

    async def look() -> None:
        nonlocal seconds
        seconds = SLOW_POLL_S
        with contextlib.suppress(TurnlaneError):
            if not connection.is_held:
                await refresh()
                return
            news = await binding.port.read(GLOBAL, partial(_news, binding))
            if connection.session and connection.session.announced != news.allowed:
                connection.session.regrant.set()
            if news.has_calls:
                for call in await binding.port.submit(calls.TakeCalls(GLOBAL, binding.door)):
                    binding.port.spawn(_answer(binding, call, run))
            seconds = POLL_S if news.has_company else SLOW_POLL_S

    binding.port.repeat(lambda: asyncio.sleep(seconds), look)


def _news(binding: Binding, state: State) -> _News:
    return _News(
        len(state.scan(ALL_WORKERS, (), "", ALL)) > 1,
        calls.want_holder(state, binding.door),
        sources.bound(state, binding.source, binding.id).allowed,
    )


async def ask_holder(binding: Binding, request: Json) -> str:
    """Raises `NotDone` if the call never went out, and `ConnectionError` if it has no result."""
    port, door, id = binding.port, binding.door, uuid.uuid4().hex
    try:
        await port.submit(
            calls.AddCall(GLOBAL, door, id, request, CONNECT_S, 3 * CONNECT_S + CALL_S)
        )
    except QueueFull as error:
        raise NotDone(str(error)) from None
    try:
        while not await port.read(GLOBAL, partial(calls.is_over, door=door, id=id)):
            await asyncio.sleep(POLL_S)
    finally:
        call = await port.submit(calls.CollectCall(GLOBAL, door, id))
    if call and call.state == "done":
        return call.result
    if call and call.state in ("posted", "not_done"):
        raise NotDone(call.result or f"The source {binding.source!r} is not connected.")
    raise ConnectionError(f"The source {binding.source!r} did not answer. The tool may have run.")


async def _answer(binding: Binding, call: calls.Call, run: Run) -> None:
    try:
        call.result, call.state = await run(call.request), "done"
    except NotDone as error:
        call.result, call.state = str(error), "not_done"
    except (OSError, TurnlaneError):
        call.state = "lost"
    # If this cannot be stored, the caller finds the call unanswered, which is true.
    with contextlib.suppress(TurnlaneError):
        await binding.port.submit(calls.FinishCall(GLOBAL, binding.door, call))
