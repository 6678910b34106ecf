"""A real `turnlane serve` with a [telegram] table, killed at the moments that matter."""

import asyncio
import contextlib
import re
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.telegram.fake import ANN, TOKEN, Refusal, until
from turnlane import Inbox
from turnlane.doors.telegram import door

PAGE = (Path(__file__).parents[2] / "docs" / "telegram.md").read_text()


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1].replace("12345", "11")


@pytest.fixture
async def serve(telegram, tmp_path):
    """`await serve(window=1)` starts a server whose config is the one in the manual."""
    with contextlib.ExitStack() as stack:

        async def start(*arguments, db="turnlane.db", window=0):
            config = f'api_url = "{telegram.url}"\n[telegram.policy]\nwindow = {window}\n'
            (tmp_path / "turnlane.toml").write_text(f"{example('toml')}{config}max_wait = 3600\n")
            arguments += ("--agent", "tests.telegram.agents:agent")
            server = Server(tmp_path, *arguments, db=db, env={"TELEGRAM_BOT_TOKEN": TOKEN})
            stack.callback(server.kill)
            return await asyncio.to_thread(server.start)

        yield start


async def messages(server):
    async with server.client() as client:
        items = (await client.transcript("telegram:11")).items
    return [item.text for item in items if item.kind == "message"]


async def test_a_kill_on_either_side_of_the_commit_admits_an_update_once(telegram, serve):
    server, gate = await serve(window=3600), asyncio.Event()
    telegram.write(caption="first", document=telegram.file(b"x", gate))
    telegram.write("second")
    await until(lambda: len(telegram.fetched) == 2 and telegram.called("download"))
    server.kill()
    assert len(telegram.pending) == 2

    def lose_confirmation(method, fields):
        if fields.get("offset", 0) > telegram.history[-1]["update_id"]:
            lost.set()
            raise Refusal(502, "The confirmation never arrived")

    lost = asyncio.Event()
    gate.set()
    telegram.intercept = lose_confirmation
    server = await serve(window=3600)
    await until(lost.is_set)
    server.kill()
    assert telegram.pending

    telegram.intercept = lambda method, fields: None
    server = await serve()
    assert await telegram.said(1) == ["re: first\n\nsecond"]
    await telegram.confirmed()
    assert await messages(server) == ["first", "second"]
    assert TOKEN not in server.log


async def test_kills_in_the_window_and_in_the_turn_leave_nothing_unanswered(telegram, serve):
    server = await serve(window=3600)
    telegram.write("hang")
    telegram.write("two")
    await telegram.confirmed()
    server.kill()
    server = await serve()
    await telegram.said(1)
    telegram.write("three")
    await telegram.confirmed()
    server.kill()
    await serve()
    await until(lambda: "re: three" in telegram.texts)
    assert [text for text in telegram.texts if text != "hanging"] == [
        "re: hang\n\ntwo",
        "re: three",
    ]


async def test_a_long_reply_goes_on_from_its_part_after_a_kill(telegram, serve):
    def stall_the_second(method, fields):
        if method == "sendMessage" and telegram.sent:
            raise Refusal(502, "Bad Gateway")

    telegram.intercept = stall_the_second
    server = await serve()
    telegram.write("long")
    await until(lambda: len(telegram.called("sendMessage")) > 1)
    server.kill()
    telegram.intercept = lambda method, fields: None
    await serve()
    assert [text.strip() for text in await telegram.said(3)] == [c * 3000 for c in "abc"]


@pytest.mark.postgres
async def test_the_bot_runs_on_one_worker_and_moves_when_that_dies(telegram, serve, cluster):
    db = cluster.fresh_url()
    first = await serve("--lease", "4", db=db)
    await until(lambda: telegram.called("getUpdates"))
    second = await serve("--lease", "4", db=db)
    telegram.write("before")
    await telegram.said(1)
    await telegram.confirmed()
    async with second.client() as client:

        async def delivered():
            return not (await client.status("telegram:11")).outbox.pending

        await until(delivered)
    assert len(telegram.called("getMe")) == 1

    first.kill()
    telegram.deliver_again()
    telegram.write("who")
    assert await telegram.said(2) == ["re: before", str(second.process.pid)]
    assert len(telegram.called("getMe")) == 2
    assert await messages(second) == ["before", "who"]


async def test_the_manuals_library_example_answers(telegram, tmp_path, monkeypatch):
    monkeypatch.setattr(door, "API_URL", telegram.url)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
    monkeypatch.chdir(tmp_path)
    program = {"__name__": "example"}
    exec(example("python"), program)
    running = asyncio.create_task(program["main"]())
    telegram.write("hello", ANN)
    try:
        assert await telegram.said(1) == ["Ann said: hello"]
    finally:
        running.cancel()
        await asyncio.wait([running])
    async with Inbox("bot.db") as inbox:
        assert (await inbox.status("telegram:11")).policy.window == 0.5
