"""Set-up, the offset, trouble on the line, and updates of any shape."""

import copy
import itertools
import logging
import random
import socket

import pytest

from tests.support.agents import Puppet, echo
from tests.support.faults import Faults
from tests.telegram.fake import ANN, BOB, BOT, GROUP, TOKEN, Refusal, until
from turnlane import Inbox, Invalid, Policy
from turnlane.doors.telegram import Telegram, polling
from turnlane.runtime.seams import Seams

GOOD = {"allow": [1], "api_url": "http://127.0.0.1:1", "token": TOKEN}


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        *(({"allow": bad}, "allow") for bad in (None, [], "all", 5, ["@ann"], [True], [[1]])),
        *(({"api_url": bad}, "api_url") for bad in ("", "ftp://a", "http://", "http://a:b", 5)),
        *(({"token": bad}, "TELEGRAM_BOT_TOKEN") for bad in (None, "", f"{TOKEN}/x y", 5)),
        ({"api_url": f"127.0.0.1/bot{TOKEN}"}, "api_url"),
        ({"policy": "lazy"}, "lazy"),
        ({"policy": {"windw": 1}}, "windw"),
    ],
)
def test_a_bad_setting_is_named_and_the_token_is_not(wrong, named):
    with pytest.raises(Invalid, match=named) as refusal:
        Telegram(**GOOD | wrong)
    assert TOKEN not in str(refusal.value)


def test_a_policy_table_starts_from_unattended():
    assert Telegram(**GOOD, policy={"window": 3}).policy == Policy("unattended", window=3)


@pytest.fixture
def log(caplog):
    """All that any library logs, except the fake's own access log."""
    caplog.set_level(logging.ERROR, "uvicorn.access")
    caplog.set_level(logging.DEBUG)
    return caplog


async def reported(inbox, state):
    async def detail():
        return next((d.detail for d in (await inbox.overview()).doors if d.state == state), None)

    return await until(detail)


async def test_a_wrong_token_is_explained_and_stops_nothing_else(telegram, start, log):
    inbox = await start(echo, token="1:wrong-secret")
    assert "The bot token is wrong" in await reported(inbox, "unauthorized")
    assert (await inbox.wait(await inbox.send("other", "hi"))).reply == "re: hi"
    assert "The bot token is wrong" in log.text
    assert "wrong-secret" not in log.text


async def test_a_second_poller_is_named(telegram, start, tmp_path):
    inbox = await start(echo)
    rival = Telegram(allow="everyone", api_url=telegram.url, token=TOKEN)
    await reported(inbox, "connected")
    async with Inbox(tmp_path / "rival.db", echo, doors=[rival]):
        assert "Another program is polling" in await reported(inbox, "conflict")
    assert await reported(inbox, "connected") == "@LaneBot"


async def test_a_webhook_is_named(telegram, start):
    def webhook(method, fields):
        if method == "getUpdates":
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")

    telegram.intercept = webhook
    assert "deleteWebhook" in await reported(await start(echo), "conflict")


async def test_an_outage_loses_nothing_and_logs_no_token_or_text(telegram, start, log):
    def down(method, fields):
        raise Refusal(502, f"No route to /bot{TOKEN}/{method}")

    telegram.intercept = down
    inbox = await start(echo)
    telegram.write(caption="private words", document=telegram.file(b"x"))
    assert "No route to /bot<token>/getMe" in await reported(inbox, "unreachable")
    telegram.intercept = lambda method, fields: None
    assert await telegram.said(1) == ["re: private words"]
    assert "/file/bot<token>/" in log.text
    assert TOKEN not in log.text and "private words" not in log.text


async def test_a_refused_connection_is_reported(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        bot = Telegram(**GOOD | {"api_url": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        async with Inbox(tmp_path / "bot.db", echo, doors=[bot]) as inbox:
            assert (await reported(inbox, "unreachable")).startswith("ConnectError")


async def test_the_offset_stays_until_the_store_takes_the_update(telegram, start):
    faults = Faults()
    inbox = await start(echo, options={"_seams": Seams(wrap_store=faults.wrap)})
    await reported(inbox, "connected")
    faults.full = True
    telegram.write("hello")
    polls = len(telegram.called("getUpdates"))
    await until(lambda: len(telegram.called("getUpdates")) > polls + 3)
    assert len(telegram.pending) == 1
    faults.heal()
    assert await telegram.said(1) == ["re: hello"]
    await telegram.confirmed()


async def test_a_lower_update_id_after_a_quiet_week_is_not_skipped(telegram, start, monkeypatch):
    monkeypatch.setattr(polling, "LONG_POLL_S", 1)
    await start(echo)
    telegram.write("before")
    await telegram.said(1)
    await telegram.confirmed()
    await until(lambda: "offset" not in telegram.called("getUpdates")[-1])
    telegram.update_ids = itertools.count(7)
    telegram.write("after")
    assert await telegram.said(2) == ["re: before", "re: after"]


async def test_a_backlog_of_several_batches_is_read_once_in_order(telegram, start):
    async def silent(turn):
        return None

    agent, texts = Puppet(silent), [f"m{number}" for number in range(230)]
    for text in texts:
        telegram.write(text)
    await start(agent)
    await until(lambda: sum(map(len, agent.read)) >= len(texts))
    assert [text for read in agent.read for text in read] == texts


async def test_an_update_that_cannot_be_parsed_fails_alone(telegram, start):
    await start(echo)
    telegram.add(message={"chat": "?"})
    telegram.add(something_new={"a": 1})
    telegram.write("half a pair \ud83d")
    assert await telegram.said(1) == ["re: half a pair \ufffd"]
    await telegram.confirmed()


ODD = [None, True, 0, -1, 2**70, 1.5, "", " ", "\x00", "\ud800", "/stop", "é" * 5000, [], [{}], {}]


def mutated(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        value = copy.copy(value)
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.2:
            del value[key]
        else:
            value[key] = mutated(value[key], rng)
        return value
    return rng.choice(ODD)


async def test_fuzzed_updates_raise_nothing_and_block_nothing(telegram, start, caplog):
    rng, agent = random.Random(6), Puppet(echo)
    parent = {"message_id": 1, "chat": GROUP, "from": BOT, "text": "hi"}
    file = telegram.file(b"x", file_name="a.txt", mime_type="text/plain", width=1)
    entities = [{"type": "text_mention", "offset": 0, "length": 1, "user": BOT}]
    contents = [
        {"text": "@LaneBot hi", "entities": entities},
        {"text": "/queue"},
        {"text": "talk", "message_thread_id": 3, "is_topic_message": True},
        {"caption": "look", "photo": [file], "reply_to_message": parent, "quote": {"text": "h"}},
        {"document": file, "sender_chat": GROUP},
        {"sticker": {"emoji": "👍"}},
    ]
    for _ in range(400):
        chat = rng.choice([GROUP, {"id": 11, "type": "private"}])
        post = {"message_id": rng.randrange(300), "chat": chat, "from": ANN, **rng.choice(contents)}
        press = {"id": "1", "from": ANN, "message": post, "data": "a:0"}
        kind = rng.choice(["message", "message", "edited_message", "callback_query"])
        telegram.add(**{kind: mutated(press if kind == "callback_query" else post, rng)})
    telegram.write("still there?", BOB)
    await start(agent)
    await until(lambda: "re: still there?" in telegram.texts)
    await telegram.confirmed()
    assert "cannot be parsed" in caplog.text and len(agent.attempts) > 2
    assert [record.getMessage() for record in caplog.records if record.exc_info] == []
