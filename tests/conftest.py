"""What every suite shares: tests that need a missing program, both stores, and the rig."""

import asyncio
import functools
import gc
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.agents import Puppet
from tests.support.browser import chromium_path
from tests.support.rig import Rig
from tests.support.rows import Rows
from turnlane.testing.clock import Clock

LEFT_OUT = pytest.StashKey[Counter[str]]()
PROGRAMS = {
    "postgres": "PostgreSQL",
    "chromium": "Chromium",
    "node": "Node.js 22 or later",
    "pgbouncer": "PgBouncer",
    "unshare": "a mount namespace, to make a small disk in",
}


@functools.cache
def installed(marker: str) -> bool:
    if marker == "postgres":
        from tests.support import postgres

        return postgres.available()
    if marker == "pgbouncer":
        return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") is not None
    if marker == "unshare":
        from tests.support import disk

        return disk.available()
    if marker == "chromium":
        return chromium_path() is not None
    if not (node := shutil.which("node")):
        return False
    printed = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    version = re.match(r"v(\d+)", printed)
    return version is not None and int(version[1]) >= 22


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    left_out = config.stash[LEFT_OUT] = Counter()
    kept, dropped = [], []
    for item in items:
        missing = [name for name in PROGRAMS if item.get_closest_marker(name)]
        missing = [PROGRAMS[name] for name in missing if not installed(name)]
        left_out.update(missing)
        (dropped if missing else kept).append(item)
    if left_out and os.environ.get("TURNLANE_TEST_ALL") == "1":
        raise pytest.UsageError(f"TURNLANE_TEST_ALL=1, but missing: {', '.join(left_out)}.")
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept
    if hasattr(config, "workeroutput"):
        config.workeroutput["left_out"] = dict(left_out)


def pytest_collection_finish() -> None:
    """To search all that the tests import for garbage would stall a test for a second."""
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node) -> None:
    """Under xdist only the workers collect, so one of them tells what it left out."""
    node.config.stash[LEFT_OUT] = Counter(getattr(node, "workeroutput", {}).get("left_out", {}))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Some tests log text that is not valid Unicode, which xdist cannot pass on."""
    report = yield
    report.sections = [(n, text.encode(errors="replace").decode()) for n, text in report.sections]
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config):
    for program, count in config.stash.get(LEFT_OUT, Counter()).items():
        terminalreporter.write_line(f"Left out {count} tests that need {program}.", yellow=True)


@pytest.fixture(autouse=True)
def no_certificates(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Every server here is plain HTTP on loopback, and each new client would load them all."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.getbasetemp()))
        yield


@pytest.fixture(scope="session")
def cluster() -> Iterator:
    """One PostgreSQL server for the whole run. A test that uses it is marked `postgres`."""
    from tests.support.postgres import Cluster

    server = Cluster()
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def migrated(cluster) -> str:
    """A store with tables and no rows. To copy it takes less time than to make them."""
    from turnlane.store.postgres.store import PostgresStore

    url = cluster.fresh_url()

    async def migrate() -> None:
        await (store := PostgresStore(url, lease_s=15)).open()
        await store.close()

    with ThreadPoolExecutor() as apart:  # so that the test's own event loop stays set
        apart.submit(asyncio.run, migrate()).result()
    return url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[str]:
    """An empty store of each kind. `parametrize("db", ["sqlite"], indirect=True)` picks one."""
    if request.param == "sqlite":
        yield str(tmp_path / "turnlane.db")
    else:
        server = request.getfixturevalue("cluster")
        like = [request.getfixturevalue("migrated")] if "rig" in request.fixturenames else []
        yield (url := server.fresh_url(*like))
        server.drop(url)


@pytest.fixture
def rows(request: pytest.FixtureRequest, db: str) -> Rows:
    return Rows(db, request.getfixturevalue("cluster") if "://" in db else None)


@pytest.fixture
async def clock() -> AsyncIterator[Clock]:
    """Puts this test's event loop on virtual time."""
    with Clock() as virtual:
        yield virtual


@pytest.fixture
async def rig(db: str, clock: Clock, tmp_path: Path) -> AsyncIterator[Rig]:
    """Opens inboxes and programs on `db` in virtual time, and closes them after the test."""
    opened = Rig(db, clock, tmp_path)
    yield opened
    await opened.close()


@pytest.fixture
def agent() -> Puppet:
    """An agent whose attempts wait for the test to drive them."""
    return Puppet()
