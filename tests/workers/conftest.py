from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from tests.support.postgres import Cluster
from tests.workers.fleet import Fleet
from tests.workers.wire import Wire


@pytest.fixture
async def fleet(cluster: Cluster, tmp_path: Path) -> AsyncIterator[Fleet]:
    started = Fleet(cluster.fresh_url(), tmp_path)
    yield started
    await started.close()
    cluster.drop(started.url)


@pytest.fixture
async def wire(fleet: Fleet) -> AsyncIterator[Wire]:
    async with Wire(fleet.url) as relay:
        yield relay
