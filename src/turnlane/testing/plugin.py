"""The pytest plugin, with the fixture `turnlane_rig` for pytest-asyncio's or anyio's tests."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

import pytest

from turnlane.testing.rig import Rig


def pytest_configure(config: pytest.Config) -> None:
    fixture: Callable[..., Any] = getattr(
        sys.modules.get("pytest_asyncio"), "fixture", pytest.fixture
    )

    class Fixtures:
        @fixture
        async def turnlane_rig(self) -> AsyncIterator[Rig]:
            """Opens inboxes on a temporary store and a virtual clock."""
            async with Rig() as rig:
                yield rig

    config.pluginmanager.register(Fixtures(), "turnlane-fixtures")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """The rig cancels a test whose agent has raised. That error is the one to show."""
    if not isinstance(item, pytest.Function) or not inspect.iscoroutinefunction(test := item.obj):
        return
    if isinstance(rig := item.funcargs.get("turnlane_rig"), Rig):

        @functools.wraps(test)
        async def reporting(**fixtures: object) -> None:
            try:
                await test(**fixtures)
            finally:
                rig._raise_failure()

        item.obj = reporting
