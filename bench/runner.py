"""Gives each measurement a fresh process and a fresh store."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from bench.sections import Measurement
from bench.work import Figures
from tests.support.postgres import Cluster

ROOT = Path(__file__).parent.parent
# Not the system's temporary folder, which is often in memory, where a sync costs nothing.
CACHE = ROOT / ".bench_cache"
MEASUREMENT_S = 300
FILL_S = 3600


class Failed(Exception):
    """A measurement gave no figures. Its process has printed why."""


def call(function: str, arguments: dict[str, object], timeout: float) -> object:
    command = [sys.executable, "-m", "bench.measure", function, json.dumps(arguments)]
    try:
        output = subprocess.check_output(command, cwd=ROOT, timeout=timeout)
    except subprocess.CalledProcessError as error:
        raise Failed(f"it exited with {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise Failed(f"it took more than {timeout} s") from None
    return json.loads(output.splitlines()[-1])


class Runner(ExitStack):
    """Owns the PostgreSQL cluster, which starts at its first use."""

    def __init__(self, quick: bool) -> None:
        super().__init__()
        self._quick = quick
        self._filled: dict[str, str] = {}
        CACHE.mkdir(exist_ok=True)

    def take(self, measurement: Measurement) -> Figures:
        """Raises `Failed`."""
        with (
            tempfile.TemporaryDirectory(dir=CACHE) as folder,
            self._new_store(measurement.store, Path(folder, "bench.db")) as db,
        ):
            arguments = {"db": db, "folder": folder, "quick": self._quick, **measurement.arguments}
            figures = call(measurement.function, arguments, MEASUREMENT_S)
        assert isinstance(figures, dict)
        return {f"{measurement.name}.{key}": value for key, value in figures.items()}

    @cached_property
    def _cluster(self) -> Cluster:
        return self.enter_context(Cluster(fsync=True))

    @contextmanager
    def _new_store(self, kind: str, path: Path) -> Iterator[str]:
        if kind == "postgres":
            url = self._cluster.fresh_url()
            try:
                yield url
            finally:
                self._cluster.drop(url)  # or its vacuuming would slow the next measurement
            return
        if kind != "sqlite":
            shutil.copyfile(self._filled_store(kind), path)
            with path.open("rb+") as copy:
                os.fsync(copy)  # or the first commit would pay for the whole copy
        yield str(path)

    def _filled_store(self, kind: str) -> str:
        if kind not in self._filled:
            arguments = {"kind": kind, "cache": str(CACHE), "quick": self._quick}
            self._filled[kind] = str(call("stored:filled", arguments, FILL_S))
        return self._filled[kind]
