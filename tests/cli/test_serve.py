"""`turnlane serve`: what stops a start, and how it ends."""

import asyncio
import contextlib
import os
import signal
import socket
import sqlite3
import subprocess

import httpx
import pytest

from tests.http.watching import SCRIPTED, hanging, lane_when
from tests.support.server import DEADLINE_S, TURNLANE, Server, environment
from turnlane import Inbox, ShuttingDown


def refusal(folder, *args):
    """The one line with which a start is refused."""
    ran = subprocess.run(
        [*TURNLANE, "serve", "--port", "0", *args],
        cwd=folder,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=DEADLINE_S,
    )
    assert ran.returncode in (1, 2)
    (line,) = (ran.stdout + ran.stderr).splitlines()
    return line


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--agent", "bot"], "module:function"),
        (["--agent", "nobody:agent"], "no module 'nobody'"),
        (["--agent", "bot:nothing"], "has no 'nothing'"),
        (["--agent", "bot.py:plain"], "async"),
        (["--agent", "broken:agent"], "broken.py:2: No module named 'absent'"),
        (["--agent", "bot:plain", "--model", "m"], "only one"),
        (["--base-url", "http://127.0.0.1/v1"], "needs --model"),
        (["--config", "typo.toml"], "`policy.widow`. Did you mean `window`?"),
        (["--concurrency", "0"], "concurrency"),
        (["--policy", "lax"], "'attended', 'unattended'"),
        (["--host", "0.0.0.0"], "TURNLANE_TOKEN"),
        (["--db", "nowhere/chat.db"], "nowhere"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_bad_start_is_one_line_and_makes_no_store(tmp_path, args, cause):
    (tmp_path / "bot.py").write_text("def plain(turn): ...")
    (tmp_path / "broken.py").write_text("\nimport absent")
    (tmp_path / "typo.toml").write_text("[policy]\nwidow = 1")
    assert cause in refusal(tmp_path, *args)
    assert not list(tmp_path.glob("*.db*"))


def test_a_busy_port_and_an_owned_store_are_named(server, tmp_path):
    assert f"Port {server.port} is in use" in refusal(tmp_path, "--port", str(server.port))
    assert not list(tmp_path.iterdir())
    assert "another" in refusal(server.folder).lower()


async def test_a_corrupt_or_newer_store_is_named_and_untouched(tmp_path):
    (tmp_path / "corrupt.db").write_bytes(b"my notes, and no database" * 100)
    async with Inbox(tmp_path / "newer.db"):
        pass
    with contextlib.closing(sqlite3.connect(tmp_path / "newer.db")) as newer:
        newer.execute("PRAGMA user_version = 9999")
    for name in ("corrupt.db", "newer.db"):
        before = (tmp_path / name).read_bytes()
        assert name in refusal(tmp_path, "--db", name)
        assert (tmp_path / name).read_bytes() == before


async def test_the_config_in_the_folder_and_an_agent_there_are_used(tmp_path):
    (tmp_path / "turnlane.toml").write_text("[policy]\ncapacity = 3")
    (tmp_path / "bot.py").write_text("async def agent(turn):\n    return 'mine'")
    with Server(tmp_path, "--agent", "bot:agent") as server:
        client = server.client()
        assert (await client.wait(await client.send("c", "hi"))).reply == "mine"
        policy = (await client.status("c")).policy
        assert (policy.preset, policy.capacity) == ("attended", 3)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(DEADLINE_S) == 0
        assert "Error" not in server.log


async def test_sigterm_gives_the_grace_period_and_exits_0_with_streams_open(tmp_path):
    with Server(tmp_path, *SCRIPTED, "--grace", "3") as server:
        async with server.client() as client, httpx.AsyncClient(trust_env=False) as http:
            await hanging(client, "cut")
            await client.send("cut", "later")
            await client.send("stubborn", "stubborn")
            await lane_when(client, "stubborn", lambda lane: lane.state == "running")
            path = f"{server.url}/v1/conversations/cut/updates"
            async with http.stream("GET", path, timeout=DEADLINE_S) as stream:
                await client.updates()
                _, stalled = await asyncio.open_connection("127.0.0.1", server.port)
                stalled.write(b"POST /v1/markdown HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
                brief = await client.send("brief", "brief")
                await lane_when(client, "brief", lambda lane: lane.turn)
                exited = asyncio.create_task(asyncio.to_thread(server.terminate))
                with pytest.raises(ShuttingDown):
                    while True:
                        await client.reset("brief")
                assert b"event: turn.interrupted" in await stream.aread()
            assert await exited == 0
            assert "uvicorn" not in server.log
            stalled.close()

        client = server.start().client()
        assert (await client.message("brief", brief.id)).reply == "echo brief"
        cut = (await client.status("cut")).lanes["main"]
        assert (cut.state, cut.turn.cause, cut.held) == ("interrupted", "restart", 1)


FORKING = """
import asyncio, multiprocessing, os
from concurrent.futures import ProcessPoolExecutor

pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

async def agent(turn):
    return str(await asyncio.get_running_loop().run_in_executor(pool, os.getpid))
"""


async def test_a_pool_that_the_agent_has_forked_keeps_no_port_or_store_after_a_kill(tmp_path):
    (tmp_path / "bot.py").write_text(FORKING)
    with Server(tmp_path, "--agent", "bot:agent") as server:
        async with server.client() as client:
            child = int((await client.wait(await client.send("c", "hi"))).reply)
            try:
                server.restart()
                assert (await client.status("c")).lanes["main"].state == "idle"
            finally:
                os.kill(child, signal.SIGKILL)


FLOODING = """
async def agent(turn):
    for _ in range(60):
        await turn.stream("x" * 100_000)
"""


async def test_sigterm_with_stalled_watchers_is_silent(tmp_path):
    (tmp_path / "bot.py").write_text(FLOODING)
    with Server(tmp_path, "--agent", "bot:agent") as server, contextlib.ExitStack() as watchers:
        for _ in range(300):
            watcher = watchers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            watcher.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            watcher.sendall(b"GET /v1/conversations/c/updates HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert watcher.recv(12) == b"HTTP/1.1 200"
        client = server.client()
        await client.wait(await client.send("c", "hi"))
        assert server.terminate() == 0
        assert server.log.splitlines() == [f"turnlane is serving at {server.url}"]
