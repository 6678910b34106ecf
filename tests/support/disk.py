"""Runs a test's body in a process that has a small disk of its own, which it can really fill."""

import asyncio
import contextlib
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.server import DEADLINE_S, ROOT


def _mounted(folder, mebibytes, *command):
    script = f'mount -t tmpfs -o size={mebibytes}m tmpfs "$0" && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder), *command]


def available():
    if not shutil.which("unshare"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(_mounted(folder, 1, "true"), capture_output=True).returncode == 0


def run_on_small_disk(folder, mebibytes, story):
    """Run `await story(folder)`, a module-level function, with a disk of that size at `folder`."""
    inner = [
        sys.executable,
        "-m",
        __name__,
        story.__code__.co_filename,
        story.__name__,
        str(folder),
    ]
    ran = subprocess.run(
        _mounted(folder, mebibytes, *inner),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=DEADLINE_S,
    )
    assert ran.returncode == 0, ran.stderr[-4000:]


def fill(folder):
    """Take every byte that is left, as another program might."""
    with open(folder / "filler", "ab", buffering=0) as filler, contextlib.suppress(OSError):
        while filler.write(b"x" * 4096):
            pass


if __name__ == "__main__":
    file, name, folder = sys.argv[1:]
    asyncio.run(runpy.run_path(file)[name](Path(folder)))
