"""Waiting in real time, for tests with real processes."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

DEADLINE_S = 60


async def until(condition: Callable[[], Any]) -> Any:
    """The first true value of `condition`, which may be async."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)
