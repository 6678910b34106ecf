"""A PostgreSQL server of one's own, started from its binaries on a free loopback port."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

START_SECONDS = 90
STOP_SECONDS = 60
#: A server that syncs nothing makes and drops its databases sooner here.
MEMORY, MEMORY_BYTES = "/dev/shm", 8 * 2**30


def available() -> bool:
    """Say whether this machine has PostgreSQL's server binaries."""
    return _binaries() is not None


def _binaries() -> Path | None:
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    debian = Path("/usr/lib/postgresql").glob("*/bin")
    folders += sorted(debian, key=lambda folder: float(folder.parent.name), reverse=True)
    needed = ("initdb", "postgres", "psql", "pg_isready")
    return next((f for f in folders if all((f / name).exists() for name in needed)), None)


def account() -> dict[str, Any]:
    """Who the server runs as, in `subprocess` keywords: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _memory_has_room() -> bool:
    return os.path.isdir(MEMORY) and shutil.disk_usage(MEMORY).free > MEMORY_BYTES


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Cluster:
    """A throwaway server. `stop()` removes its data; `halt()` and `start()` keep data and port.

    With `fsync` off it survives its own crash, but not the machine's. `settings` are server
    parameters, such as `max_connections="20"`. The role `turnlane` needs no password; any
    other role does.
    """

    def __init__(self, fsync: bool = False, **settings: str) -> None:
        binaries = _binaries()
        if binaries is None:
            raise RuntimeError("PostgreSQL's binaries were not found: apt-get install postgresql")
        self.port = 0
        self._binaries = binaries
        self._settings = {"fsync": "on" if fsync else "off", "max_connections": "200", **settings}
        self._folder: Path | None = None
        self._server: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the server, or start it again after `halt()`, and wait until it answers."""
        try:
            self._launch(self._folder or self._initialise())
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def halt(self, *, immediate: bool = False) -> None:
        """Take the server down and keep its data. `immediate` is a crash: no checkpoint."""
        if self._server is not None:
            self._server.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._server.wait(STOP_SECONDS)
            self._server = None

    def restart(self, *, immediate: bool = False) -> None:
        self.halt(immediate=immediate)
        self.start()

    def stop(self) -> None:
        """End the server and remove its data."""
        self.halt(immediate=True)
        if self._folder is not None:
            shutil.rmtree(self._folder)
            self._folder = None

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://turnlane@127.0.0.1:{self.port}/{database}"

    def fresh_url(self, like: str = "/template1") -> str:
        """Create an empty database, or a copy of the one at that URL, and return its URL."""
        database = f"db{os.getpid()}_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {database} TEMPLATE {like.rpartition('/')[2]}")
        return self.url(database)

    def drop(self, url: str) -> None:
        """Remove a database that `fresh_url()` made; each takes about 8 MB."""
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def sql(self, statement: str, url: str | None = None) -> str:
        """Run a statement with psql and return its rows, one a line, `|` between columns."""
        flags = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
        return self._run("psql", *flags, "--command", statement, url or self.url()).strip()

    def dump(self, url: str) -> str:
        """The store as plain SQL, without the comments and commands that name the server."""
        flags = ["--schema=turnlane", "--no-owner", "--no-privileges", "--inserts"]
        lines = self._run("pg_dump", *flags, url).splitlines(keepends=True)
        return "".join(line for line in lines if line.strip() and not line.startswith(("--", "\\")))

    def restore(self, dump: Path, url: str) -> None:
        self._run("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", f"--file={dump}", url)

    def log(self) -> str:
        return (self._folder / "log").read_text(errors="replace") if self._folder else ""

    def _initialise(self) -> Path:
        in_memory = self._settings["fsync"] == "off" and _memory_has_room()
        made = tempfile.mkdtemp(prefix="turnlane-postgres-", dir=MEMORY if in_memory else None)
        folder = self._folder = Path(made)
        if owner := account():
            os.chown(folder, owner["user"], owner["group"])
        flags = ["--username=turnlane", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        self._run("initdb", *flags, "--no-sync", str(folder / "data"), cwd=folder, **owner)
        (folder / "data" / "pg_hba.conf").write_text(
            "host all turnlane 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.port = free_port()
        return folder

    def _launch(self, folder: Path) -> None:
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": "",
            **self._settings,
        }
        command = [str(self._binaries / "postgres"), "-D", str(folder / "data")]
        command += [f"--{name}={value}" for name, value in settings.items()]
        with (folder / "log").open("ab") as log:
            self._server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, **account()
            )

    def _wait_until_ready(self) -> None:
        probe = [str(self._binaries / "pg_isready"), "--quiet", "--dbname", self.url()]
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(probe, check=False).returncode != 0:
            ended = self._server is None or self._server.poll() is not None
            if ended or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")
            time.sleep(0.05)

    def _run(self, program: str, *arguments: str, **options: Any) -> str:
        command = [str(self._binaries / program), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if done.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
        return str(done.stdout)
