"""The pytest plugin, with the fixture `turnlane_rig` for pytest-asyncio's or anyio's tests."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Generator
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """The rig cancels a test whose agent has raised. That error is the one to show."""
    rig = getattr(item, "funcargs", {}).get("turnlane_rig")
    try:
        return (yield)
    except asyncio.CancelledError:
        if not (isinstance(rig, Rig) and rig._failure):
            raise
    failure, rig._failure = rig._failure, None
    raise failure
