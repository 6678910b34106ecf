"""A real `turnlane serve` process, to start, kill and restart on one port."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

from turnlane import Client

ROOT = Path(__file__).parents[2]
TURNLANE = [sys.executable, "-m", "turnlane"]
DEADLINE_S = 90


def environment(**extra: str) -> dict[str, str]:
    """This process's environment without its turnlane settings, and with `tests` importable."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TURNLANE_")}
    return inherited | {"PYTHONPATH": str(ROOT)} | extra


class Server:
    """`with Server(tmp_path, "--agent", "tests.http.agents:scripted") as server: server.url`.

    It runs in `folder`, so its store is `turnlane.db` there unless `db` says otherwise, and it
    reads a `turnlane.toml` that is there. `args` and `env` may be changed before a restart.
    Every method blocks: from a test whose loop also serves a fake, use `asyncio.to_thread`.
    """

    def __init__(
        self,
        folder: Path,
        *args: str,
        db: str | Path = "turnlane.db",
        env: dict[str, str] | None = None,
    ) -> None:
        self.folder, self.args, self.db, self.env = folder, list(args), str(db), env or {}
        self.port = 0
        self.process: subprocess.Popen[bytes] | None = None
        self._log = folder / f"server-{id(self):x}.log"

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        """What every run has printed so far."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def client(self, **options: float) -> Client:
        return Client(self.url, token=self.env.get("TURNLANE_TOKEN", ""), **options)

    def start(self) -> Self:
        """Return once it serves: on a free port the first time, and on that one ever after."""
        earlier = len(self.log)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*TURNLANE, "serve", "--db", self.db, "--port", str(self.port), *self.args],
                cwd=self.folder,
                env=environment(**self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + DEADLINE_S
        while not (serving := re.search(r"serving at http://\S+:(\d+)\n", self.log[earlier:])):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The server did not start:\n{self.log[earlier:]}")
            time.sleep(0.02)
        self.port = int(serving[1])
        return self

    def kill(self) -> None:
        """SIGKILL, with no chance to flush."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def terminate(self) -> int:
        """SIGTERM. Returns the exit status."""
        assert self.process
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(DEADLINE_S)

    def restart(self) -> Self:
        """Kill it if it still runs, and start it again."""
        self.kill()
        return self.start()

    def run(self, *args: str, input: str | None = None) -> subprocess.CompletedProcess[str]:
        """Run a client command, such as `run("status", "c", "--json")`, against this server."""
        return subprocess.run(
            [*TURNLANE, *args],
            cwd=self.folder,
            env=environment(TURNLANE_URL=self.url, **self.env),
            input=input or "",
            capture_output=True,
            encoding="utf-8",
            timeout=DEADLINE_S,
        )

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.kill()
