"""Servers that are real processes: three that stray from the draft, and some that misbehave."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mcpl.waiting import until
from tests.support.agents import Puppet, echo
from turnlane import Inbox
from turnlane.doors.mcpl import Mcpl

SERVER = Path(__file__).with_name("stdio_server.py")


class Run:
    """An inbox with one scripted source."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.agent = folder, Puppet(echo)

    @contextlib.asynccontextmanager
    async def __call__(self, script: str, **options):
        command = [sys.executable, SERVER, script, self.folder / "journal"]
        source = Mcpl("s", **{"command": command, "policy": {"window": 0}} | options)
        async with Inbox(self.folder / "x.db", self.agent.run, doors=[source]) as self.inbox:
            yield

    def journal(self, **matching) -> list[dict]:
        path = self.folder / "journal"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [frame for frame in map(json.loads, lines) if matching.items() <= frame.items()]

    async def shows(self, words: str):
        async def door():
            return next((d for d in (await self.inbox.overview()).doors if words in str(d)), None)

        return await until(door)


@pytest.fixture
def run(tmp_path: Path) -> Run:
    return Run(tmp_path)


async def test_a_server_that_knows_no_grants_is_refused_and_the_status_says_what_to_do(run):
    async with run("heartbeat"):
        (answer,) = await until(lambda: run.journal(id="push"))
        assert answer["error"]["code"] == -32002
        assert (await run.shows("legacy = true")).state == "degraded"


async def test_in_legacy_mode_it_may_push_under_a_set_that_does_not_say_so(run):
    async with run("heartbeat", legacy=True):
        assert await until(lambda: run.agent.read) == [["beat"]]


async def test_in_legacy_mode_a_server_may_register_early_and_take_only_notifications(run):
    def notified(method):
        return [frame["params"] for frame in run.journal(method=method) if "id" not in frame]

    async with run("editor", legacy=True):
        (published,) = await until(lambda: notified("channels/publish"))
        (grant,) = await until(lambda: notified("featureSets/update"))
    assert published["content"] == [{"type": "text", "text": "re: a comment"}]
    assert "channels.incoming" in grant["effectiveCapabilities"]


async def test_a_set_that_wants_more_than_the_host_has_is_disabled_and_shown(run):
    async with run("discord"):
        assert (await run.shows("channels.typing")).state == "degraded"
    assert run.journal(method="featureSets/update")[0]["params"]["disabled"] == ["main"]


async def test_in_legacy_mode_that_set_works_and_a_mention_is_answered_in_its_channel(run):
    async with run("discord", legacy=True):
        (published,) = await until(lambda: run.journal(method="channels/publish"))
    assert published["params"]["channelId"] == "general"


async def test_junk_and_an_oversized_line_are_skipped_and_a_long_line_is_read(run):
    async with run("noisy"):
        assert await until(lambda: run.agent.read) == [["é" * 500_000]]
        door = await run.shows("over 36 MiB")
    assert door.state == "connected" and "not JSON-RPC (2 times)" in door.detail


async def test_a_server_may_write_a_whole_burst_before_it_reads_an_answer(run):
    async with run("bursting", policy={"window": 1}):
        await until(lambda: run.agent.read and run.agent.read[-1][-1] == "the end")
        assert (await run.inbox.overview()).doors[0].state == "connected"
    assert len(run.journal(method="initialize")) == 1


async def test_a_server_that_dies_is_started_again_and_its_last_words_are_shown(run, caplog):
    async with run("dying"):
        door = await run.shows("exited with status 1")
        await until(lambda: len(run.agent.read) == 2)
    assert "out of memory" in door.detail and "\x1b" not in door.detail
    assert "exited with status 1" in caplog.text and "out of memory" not in caplog.text


async def test_a_command_that_cannot_start_harms_no_conversation(run):
    async with run("", command=[run.folder / "missing"]):
        assert (await run.shows("No such file")).state == "disconnected"
        sent = await run.inbox.send("c", "hi", mode="now")
        assert (await run.inbox.wait(sent)).reply == "re: hi"


async def test_a_server_gets_none_of_our_secrets_and_ends_with_the_inbox(run, monkeypatch):
    def alive(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return state.strip()[:1] not in (b"", b"Z")

    monkeypatch.setenv("TURNLANE_TOKEN", "ours")
    monkeypatch.setenv("SERVERS_OWN", "theirs")
    async with run("stubborn"):
        (started,) = await until(run.journal)
        assert all(map(alive, started["pids"]))
    await until(lambda: not any(map(alive, started["pids"])))
    assert {"TURNLANE_TOKEN", "SERVERS_OWN"} & {*started["environment"]} == {"SERVERS_OWN"}
