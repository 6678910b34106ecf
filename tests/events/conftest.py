"""An inbox whose source `s` has a renderer that the test answers."""

import pytest

from tests.events.source import Source


@pytest.fixture
async def source(rig) -> Source:
    opened = Source(rig)
    await opened.open()
    return opened
