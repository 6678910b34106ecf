"""`turnlane serve` with a source in its config file, the example, and the benchmark."""

import asyncio
import contextlib
import sys

import pytest

from bench.mcpl import measure
from tests.mcpl import server as mcpl
from tests.mcpl.waiting import until
from tests.support.server import ROOT, Server

EXAMPLE = ROOT / "examples" / "folder_watcher"
AGENT = ("--agent", "tests.support.agents:echo")


@pytest.fixture
async def source(tmp_path):
    """A loopback server, which the config file in `tmp_path` names."""
    server = await mcpl.Server().start()
    config = f'[sources.s]\nurl = "{server.url}"\nconversation = "c"\npolicy = {{ window = 0 }}\n'
    (tmp_path / "turnlane.toml").write_text(config)
    yield server
    await server.stop()


@contextlib.asynccontextmanager
async def serving(*arguments, **options):
    host = Server(*arguments, **options)
    try:
        yield await asyncio.to_thread(host.start)
    finally:
        host.kill()


async def test_a_kill_in_mid_render_keeps_receipts_channels_and_the_fallback(source, tmp_path):
    async with serving(tmp_path, *AGENT) as host:
        await source.greeted()
        await source.register("lobby")
        notice = {"deferred": True, "channelId": "lobby", "eventId": "e"}
        first = await source.push("fallback", "k", **notice)
        await source.next_render()
        host.kill()
        await source.drop()
        await asyncio.to_thread(host.start)
        await source.greeted()
        assert await source.push("fallback", "k", **notice) == first
        assert await until(lambda: source.published) == [("lobby", "re: fallback")]
        assert len(source.got("push/render")) == 1
        printed = (await asyncio.to_thread(host.run, "status")).stdout
    assert "mcpl:s" in printed and "connected" in printed


@pytest.mark.postgres
async def test_a_source_runs_on_one_worker_and_moves_when_it_is_killed(source, tmp_path, cluster):
    url, arguments = cluster.fresh_url(), (tmp_path, *AGENT, "--lease", "4")
    async with serving(*arguments, db=url) as holder, serving(*arguments, db=url):
        await source.greeted()
        await source.register("lobby")
        first = await source.say("chatter", "m1", tags=["chat:ambient"])
        assert len(source.got("initialize")) == 1
        holder.kill()
        await source.drop()
        await source.greeted()
        assert await source.say("chatter", "m1") == first
        await source.say("hello", "m2")
        assert await until(lambda: source.published) == [("lobby", "re: chatter\n\nhello")]


async def test_the_example_reports_each_change_to_a_folder_as_a_diff(tmp_path):
    async def printed(last_line):
        async with asyncio.timeout(60):
            return (await host.stdout.readuntil(last_line.encode())).decode()

    def save(text):
        (notes / ".draft").write_text(text, encoding="utf-8-sig", newline="\r\n")
        (notes / ".draft").replace(notes / "plan.txt")

    notes = tmp_path / "notes"
    command = [sys.executable, EXAMPLE / "host.py", "notes"]
    host = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, stdout=-1)
    try:
        await printed("Ctrl-C ends this.\n")
        for number in range(41):
            save(f"version {number}\n")
        assert "plan.txt was created:\n@@ -0,0 +1 @@\n+version" in await printed("+version 40\n")
        save("final\n")
        assert "plan.txt was changed:\n@@ -1 +1 @@\n-version 40\n" in await printed("+final\n")
    finally:
        host.terminate()
        await host.wait()


async def test_the_benchmark_gets_every_push_accepted(tmp_path):
    figures = await measure(str(tmp_path), quick=True)
    assert figures["serial_p50_ms"] > 0 and figures["concurrent_300_all_ms"] > 0
