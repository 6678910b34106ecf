"""Slack and Discord: gaps, wrong settings, outages, rate limits, and real kills."""

import asyncio
import contextlib
import logging
import re

import pytest

from tests.doors.conftest import reported, said
from tests.doors.serving import Refusal, web
from tests.support.agents import Puppet, echo
from tests.support.server import ROOT, Server
from tests.telegram.fake import until
from turnlane import Invalid, Policy
from turnlane.doors.chat import gaps


async def silent(turn):
    return None


def texts(agent):
    return [text for read in agent.read for text in read]


def is_post(method):
    return method in ("chat.postMessage", "POST channels/id/messages")


@pytest.mark.parametrize(
    ("wrong", "named"),
    [({"allow": ["@carol"]}, "allow"), ({"token": "a b"}, "_BOT_TOKEN"), ({"name": "a/b"}, "name")],
)
def test_a_bad_setting_is_named(fake, wrong, named):
    with pytest.raises(Invalid, match=named):
        fake.door(Policy(), **wrong)


async def test_a_wrong_token_is_named_and_stops_nothing_else(fake, start, caplog):
    caplog.set_level(logging.DEBUG)
    inbox = await start(echo, state="unauthorized", token="wrong-secret")
    assert f"{fake.kind.upper()}_BOT_TOKEN is wrong" in await reported(inbox, "unauthorized")
    assert (await inbox.wait(await inbox.send("other", "hi"))).reply == "re: hi"
    assert "wrong-secret" not in caplog.text


async def test_an_outage_is_named_and_no_token_is_logged(fake, start, caplog):
    def down(method, fields):
        raise Refusal(web.Response(status=503, text="no route"))

    caplog.set_level(logging.DEBUG)
    fake.intercept = down
    inbox = await start(echo, state="unreachable")
    assert "503" in await reported(inbox, "unreachable")
    fake.intercept = lambda method, fields: None
    await reported(inbox, "connected")
    await fake.write("hello")
    assert await said(fake, 1) == ["re: hello"]
    assert not any(token in caplog.text for token in fake.tokens)


async def test_an_event_that_cannot_be_parsed_is_named_and_fails_alone(fake, start):
    inbox = await start(echo)
    await fake.garble()
    await fake.write("hello")
    assert await said(fake, 1) == ["re: hello"]
    assert "cannot be parsed" in await reported(inbox, "degraded")
    assert fake.connections == 1


async def test_a_long_reply_goes_on_from_the_part_that_met_a_rate_limit(fake, start):
    async def long(turn):
        return "\n\n".join(letter * 1900 for letter in "abc")

    def limit_the_second(method, fields):
        if is_post(method) and len(fake.sent) == 1 and not limited:
            limited.append(True)
            raise fake.limit(1)

    limited, fake.intercept = [], limit_the_second
    await start(long)
    await fake.write("go")
    assert [text.strip() for text in await said(fake, 3)] == [letter * 1900 for letter in "abc"]
    assert limited


async def test_a_gap_of_many_pages_is_read_once_in_order_through_two_reconnects(fake, start):
    def slow_down(method, fields):
        if re.search("history|GET channels/id/messages", method) and not limited:
            limited.append(True)
            raise fake.limit(1)

    agent, limited = Puppet(silent), []
    await start(agent)
    await fake.write("0")
    await until(lambda: agent.read)
    fake.intercept = slow_down
    await fake.drop()
    for number in range(1, 230):
        await fake.write(str(number))
    await until(lambda: limited and fake.socket)
    await fake.write("230")
    await fake.drop()
    await fake.write("231")
    await until(lambda: fake.connections == 3)
    await fake.write("232")
    await until(lambda: "232" in texts(agent))
    assert texts(agent) == [str(number) for number in range(233)]


async def test_a_first_mention_in_a_channel_is_caught_up_but_nothing_before_the_bot(fake, start):
    await fake.write("long ago", to="bot in group")
    await asyncio.sleep(0.01)
    await (await start(echo)).__aexit__()
    await fake.write("while down", to="bot in group")
    await start(echo)
    assert [text.lower() for text in await said(fake, 1)] == ["re: @lanebot while down"]


async def test_what_was_ignored_is_not_read_once_its_sender_is_allowed(fake, start):
    inbox = await start(echo, allow=["ann"])
    await fake.write("hello", to="bot in group")
    await said(fake, 1)
    await fake.write("ignored", user="bob", to="bot in group")
    await fake.write("elsewhere")
    await said(fake, 2)
    await inbox.__aexit__()
    await start(echo)
    await fake.write("now", user="bob", to="bot in group")
    assert (await said(fake, 3))[2].endswith("now")


async def test_groups_push_out_no_private_chats_cursor(fake, start, monkeypatch):
    monkeypatch.setattr(gaps, "CURSORS", 1)
    inbox = await start(echo)
    for count, to in enumerate(["bot", "bot in group", "bot in group"], 1):
        await fake.write("hello", to=to)
        await said(fake, count)
    await inbox.__aexit__()
    await fake.write("while down")
    await start(echo)
    assert (await said(fake, 4))[3] == "re: while down"


@pytest.fixture
async def serve(fake, tmp_path):
    """`await serve()` starts a server whose config is the one in the platform's page."""
    page = (ROOT / "docs" / f"{fake.kind}.md").read_text()
    config = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    config = re.sub(
        r"allow = .*", 'allow = ["U11"]' if fake.kind == "slack" else "allow = [11]", config
    )
    (tmp_path / "turnlane.toml").write_text(f'{config}api_url = "{fake.url}"\npolicy.window = 0\n')
    with contextlib.ExitStack() as stack:

        async def start(*arguments, db="turnlane.db"):
            arguments += ("--agent", "tests.telegram.agents:agent")
            server = Server(tmp_path, *arguments, db=db, env=fake.environment)
            stack.callback(server.kill)
            return await asyncio.to_thread(server.start)

        yield start


async def test_a_kill_between_posting_a_part_and_saving_that_repeats_nothing(fake, serve):
    async def kill():
        if len(fake.sent) == 2:
            fake.after_post = None
            server.kill()

    server, fake.after_post = await serve(), kill
    await until(lambda: fake.socket)
    await fake.write("long")
    await until(lambda: server.process.poll() is not None)
    await fake.write("while down")
    server = await serve()
    await until(lambda: fake.sent[-1].text == "re: while down")
    assert "".join("".join(sent.text for sent in fake.sent[:-1]).split()) == "".join(
        letter * 3000 for letter in "abc"
    )
    assert not any(token in server.log for token in fake.tokens)


@pytest.mark.postgres
async def test_the_bot_runs_on_one_worker_and_moves_when_that_dies(fake, serve, cluster):
    db = cluster.fresh_url()
    first = await serve("--lease", "4", db=db)
    await until(lambda: fake.socket)
    second = await serve("--lease", "4", db=db)
    await fake.write("who")
    assert (await said(fake, 1), fake.connections) == ([str(first.process.pid)], 1)
    first.kill()
    await fake.write("who")
    assert (await said(fake, 2))[1:] == [str(second.process.pid)]
