"""What reaches the agent: texts, files, replies, edits, and the talk of a group."""

import pytest

from tests.support.agents import Puppet, echo
from tests.telegram.fake import ANN, BOB, BOT, GROUP, Refusal, until

CORRECTION = "Correction to my earlier message: "


async def test_text_reaches_the_agent_unchanged(telegram, start, agent):
    await start(agent)
    text = "/unknown *not bold* <b> 🙂\n  second\tline\u202e"
    telegram.write(text, BOB)
    (message,) = (await agent.next()).turn.messages
    assert (message.text, message.sender) == (text, "Bob Ray")
    assert (message.conversation, message.lane) == ("telegram:22", "main")
    assert message.meta == {"chat_id": 22, "message_id": 1, "user_id": 22, "username": "bob"}


async def test_documents_voice_notes_and_stickers_arrive(telegram, start, agent):
    await start(agent, window=1.5)
    report = telegram.file(b"%PDF", file_name="q3.pdf", mime_type="application/pdf")
    telegram.write(caption="read this", document=report)
    telegram.write(voice=telegram.file(b"OggS"))
    telegram.write(sticker={"emoji": "👍"})
    document, voice, sticker = (await agent.next()).turn.messages
    files = [*document.attachments, *voice.attachments]
    assert [(file.name, file.media_type, await file.read()) for file in files] == [
        ("q3.pdf", "application/pdf", b"%PDF"),
        (None, "audio/ogg", b"OggS"),
    ]
    assert (document.text, sticker.text) == ("read this", "👍")


async def test_a_file_with_an_odd_name_or_type_still_arrives(telegram, start, agent):
    await start(agent)
    telegram.write(document=telegram.file(b"x", file_name="a\n/b" * 500, mime_type="what is this"))
    (message,) = (await agent.next()).turn.messages
    assert await message.attachments[0].read() == b"x"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"document": {"file_id": "big", "file_size": 30_000_000}}, "up to 20 MB"),
        ({"document": {"file_id": "gone"}}, "could not be downloaded"),
        ({"location": {"latitude": 1, "longitude": 2}}, "I can read text"),
    ],
)
async def test_the_sender_is_told_what_cannot_be_read(telegram, start, content, reason):
    await start(echo)
    telegram.write(**content)
    telegram.write("next")
    notice, reply = await telegram.said(2)
    assert notice.startswith("Your message was refused.") and reason in notice
    assert reply == "re: next"


async def test_a_download_is_tried_again_after_an_outage(telegram, start, agent):
    def fail_once(method, fields):
        if method == "getFile" and len(telegram.called(method)) == 1:
            raise Refusal(502, "Bad Gateway")

    telegram.intercept = fail_once
    await start(agent)
    telegram.write(voice=telegram.file(b"OggS"))
    assert await (await agent.next()).turn.messages[0].attachments[0].read() == b"OggS"


async def test_an_edit_replaces_an_unread_message_and_corrects_a_read_one(telegram, start, agent):
    await start(agent, "attended")
    read = telegram.write("book Friday")
    attempt = await agent.next()
    unread = telegram.write("for tow")
    telegram.edit(unread, text="for two")
    telegram.edit(read)
    telegram.edit(read, text="book Sunday")
    telegram.edit(read, text="book Monday")
    await telegram.confirmed()
    for _ in range(2):
        await attempt.end(None)
        attempt = await agent.next()
    assert agent.read == [["book Friday"], ["for two"], [CORRECTION + "book Monday"]]
    assert attempt.turn.messages[0].meta["corrects"] == agent.attempts[0].turn.messages[0].id

    telegram.edit(read, text="book Monday")
    telegram.edit(read, text="book Friday")
    await telegram.confirmed()
    await attempt.end(None)
    attempt = await agent.next()
    assert attempt.texts == [CORRECTION + "book Friday"]
    telegram.deliver_again()
    telegram.write("thanks")
    await telegram.confirmed()
    await attempt.end(None)
    assert (await agent.next()).texts == ["thanks"]


async def test_a_replaced_photo_arrives_as_a_correction(telegram, start, agent):
    await start(agent)
    message = telegram.write(caption="this", photo=[telegram.file(b"old")])
    attempt = await agent.next()
    telegram.edit(message, photo=[telegram.file(b"new")])
    await attempt.end(None)
    (correction,) = (await agent.next()).turn.messages
    assert (correction.text, await correction.attachments[0].read()) == (
        CORRECTION + "this",
        b"new",
    )


async def test_only_those_allowed_reach_the_agent(telegram, start):
    inbox = await start(echo, allow=[ANN["id"], GROUP["id"]])
    other_group = GROUP | {"id": -5}
    telegram.write("let me in", BOB)
    telegram.write("/queue", BOB)
    telegram.write(document=telegram.file(b"x"), user=BOB)
    telegram.write("talk", BOB, other_group)
    telegram.write("@LaneBot hello", BOB, other_group)
    telegram.write("by user", ANN)
    telegram.write("@LaneBot by chat", BOB, GROUP)
    assert sorted(await telegram.said(2)) == ["re: @LaneBot by chat", "re: by user"]
    await telegram.confirmed()
    listed = {summary.id for summary in (await inbox.conversations()).items}
    assert listed == {"telegram:11", "telegram:-1007"}
    assert not telegram.called("getFile")


async def test_each_topic_is_a_conversation_and_a_chain_of_replies_is_not(telegram, start):
    agent = Puppet(echo)
    await start(agent)
    opening = {"message_id": 5, "chat": GROUP, "from": BOT, "forum_topic_created": {"name": "T"}}
    topic = {"message_thread_id": 5, "is_topic_message": True, "reply_to_message": opening}
    telegram.write("just talk", BOB, GROUP, **topic)
    telegram.write("@LaneBot in a topic", ANN, GROUP, **topic)
    telegram.write("@LaneBot in a chain", ANN, GROUP, message_thread_id=9)
    await telegram.said(2)
    assert {(a.turn.conversation, *a.texts) for a in agent.attempts} == {
        ("telegram:-1007:5", "just talk", "@LaneBot in a topic"),
        ("telegram:-1007", "@LaneBot in a chain"),
    }
    assert {sent.get("message_thread_id") for sent in telegram.sent} == {5, None}


async def test_a_reply_to_the_bot_is_for_the_bot_and_names_what_it_answers(telegram, start, agent):
    await start(agent)
    parent = {"message_id": 3, "chat": GROUP, "from": BOT, "text": "Tea or coffee?"}
    telegram.write("tea", ANN, GROUP, reply_to_message=parent)
    (message,) = (await agent.next()).turn.messages
    assert message.meta["reply_to"] == {"message_id": 3, "sender": "Lane", "text": "Tea or coffee?"}


async def test_the_newest_fifty_of_other_talk_ride_with_the_next_turn(telegram, start, agent):
    inbox = await start(agent)
    talk = [telegram.write(f"talk {number}", BOB, GROUP) for number in range(57)]
    telegram.write("mail me@LaneBot.example, @LaneBots", BOB, GROUP)
    telegram.write("/stop@OtherBot", BOB, GROUP)
    telegram.write(None, BOB, GROUP, photo=[telegram.file(b"x")])
    telegram.edit(talk[56], text="edited")
    telegram.edit(talk[0], text="long gone")
    await telegram.confirmed()
    telegram.deliver_again()
    await telegram.confirmed()
    main = (await inbox.status("telegram:-1007")).lanes["main"]
    assert (main.state, main.events, agent.attempts) == ("idle", 50, [])
    telegram.write("@LaneBot sum it up", ANN, GROUP)
    assert (await agent.next()).texts == [
        *(f"talk {number}" for number in range(10, 56)),
        "edited",
        "mail me@LaneBot.example, @LaneBots",
        "/stop@OtherBot",
        "[image/jpeg]",
        "@LaneBot sum it up",
    ]
    assert not telegram.called("getFile")


async def test_an_edit_that_adds_the_mention_makes_talk_a_message(telegram, start):
    await start(echo)
    telegram.edit(telegram.write("what time is it", ANN, GROUP), text="@LaneBot what time is it")
    assert await telegram.said(1) == ["re: @LaneBot what time is it"]


async def test_a_repeat_brings_nothing_back_into_a_deleted_conversation(telegram, start):
    agent = Puppet(echo)
    inbox = await start(agent)
    message = telegram.write("forget me")
    await telegram.said(1)
    await telegram.confirmed()
    await inbox.delete("telegram:11")
    telegram.deliver_again()
    telegram.edit(message, text="forget me too")
    telegram.write("afresh")
    await until(lambda: len(agent.read) == 2)
    assert agent.read == [["forget me"], ["afresh"]]
