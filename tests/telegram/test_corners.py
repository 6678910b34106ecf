"""Albums at the server's pace, deleted topics, and the rarer kinds of chat, sender and server."""

import asyncio
import re

import pytest

from tests.support.agents import Puppet, echo
from tests.telegram.fake import ANN, BOB, GROUP, TOKEN, FakeTelegram, check_message, until
from tests.telegram.test_controls import ask
from turnlane import Inbox
from turnlane.agents.durable.prompt import label
from turnlane.doors.telegram import Telegram, sending


async def test_an_album_that_comes_item_by_item_is_one_turn(telegram, start, agent):
    await start(agent, window=0.3)
    for number in range(6):
        telegram.write(photo=[telegram.file(b"%d" % number)], media_group_id="7")
        await asyncio.sleep(0.3)
    assert len((await agent.next()).turn.messages) == 6


async def test_a_reply_to_a_deleted_topic_needs_a_person_and_goes_nowhere(telegram, start):
    inbox = await start(echo)
    telegram.deleted_topics.add(5)
    telegram.write("@LaneBot **hi**", ANN, GROUP, message_thread_id=5, is_topic_message=True)

    async def needing():
        return (await inbox.conversations(attention="undelivered")).items

    (summary,) = await until(needing)
    (row,) = (await inbox.outbox(summary.id)).items
    assert "message thread not found" in row.error and telegram.sent == []


async def test_an_anonymous_admin_presses_their_own_button(telegram, start):
    await start(ask)
    telegram.anonymous.add(ANN["id"])
    telegram.write("@LaneBot tidy?", {"id": 1087968824}, GROUP, sender_chat=GROUP)
    await telegram.said(1)
    telegram.press(telegram.sent[0], "No " + "ö" * 80, BOB)
    telegram.press(telegram.sent[0], "Yes", ANN)
    assert (await telegram.said(2))[1] == "got Yes"


@pytest.mark.parametrize("kind", ["game", "paid_media"])
async def test_the_sender_of_a_game_or_paid_media_is_told(telegram, start, kind):
    await start(echo)
    telegram.write(**{kind: {"title": "x"}})
    assert "I can read text" in (await telegram.said(1))[0]


async def test_each_writer_to_a_channel_has_a_conversation(telegram, start):
    agent, chat = Puppet(echo), {"id": -1009, "type": "supergroup", "is_direct_messages": True}
    await start(agent)
    for user in (ANN, BOB):
        topic = {"direct_messages_topic": {"topic_id": user["id"], "user": user}}
        telegram.write("from the staff", user, chat, sender_chat={"id": -1008}, **topic)
        telegram.write(user["first_name"], user, chat, **topic)
    await telegram.said(2)
    assert {(a.turn.conversation, a.turn.messages[0].kind) for a in agent.attempts} == {
        ("telegram:-1009:u11", "event"),
        ("telegram:-1009:u22", "event"),
    }
    told = {sent["direct_messages_topic_id"]: sent["text"][-3:] for sent in telegram.sent}
    assert told == {11: "Ann", 22: "Bob"}


async def test_a_self_hosted_servers_files_are_read_from_its_folder(
    telegram, start, agent, tmp_path
):
    await start(agent)
    telegram.folder = tmp_path
    telegram.write(document=telegram.file(b"not the bot's"))
    assert "could not be downloaded" in (await telegram.said(1))[0]
    telegram.folder = tmp_path / TOKEN
    telegram.folder.mkdir()
    telegram.write(document=telegram.file(b"local"))
    assert await (await agent.next()).turn.messages[0].attachments[0].read() == b"local"


async def test_two_bots_share_an_inbox(telegram, tmp_path, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN_SALES", TOKEN)
    async with FakeTelegram().serving() as other:
        first = Telegram("everyone", api_url=telegram.url, token=TOKEN, policy="attended")
        second = Telegram("everyone", api_url=other.url, policy="attended", name="sales")
        async with Inbox(tmp_path / "bot.db", echo, doors=[first, second]) as inbox:
            telegram.write("one")
            other.write("two")
            assert (await telegram.said(1), await other.said(1)) == (["re: one"], ["re: two"])
            listed = {summary.id for summary in (await inbox.conversations()).items}
    assert listed == {"telegram:11", "sales:11"}


async def test_the_model_sees_who_was_forwarded_and_where_a_link_leads(telegram, start, agent):
    await start(agent)
    link = {"type": "text_link", "offset": 0, "length": 4, "url": "https://a.example/b"}
    origin = {"type": "user", "sender_user": BOB}
    telegram.write("this offer", entities=[link], forward_origin=origin)
    shown = label((await agent.next()).turn.messages[0])
    assert '[Forwarded from "Bob Ray"' in shown and '"https://a.example/b"' in shown


@pytest.mark.parametrize(
    "text",
    [
        "@alice_x/@bobby_y",
        "[Alice](@alice_x)",
        "@**alice_x** *a @bobby_y b*",
        ">" * 30 + " @alice_x",
    ],
)
def test_no_mention_is_left_outside_code_in_a_group(text):
    (message,) = sending.messages(text, True, True)
    check_message(message.text, sending.entities(message))
    code = [message.text[span.start : span.end] for span in message.spans if span.type == "code"]
    assert code == re.findall(r"@\w+", message.text) != []
