"""What is Discord's own: sessions, identifies, intents, threads and code across a cut."""

import threading

import pytest

from tests.doors.conftest import reported, said
from tests.doors.fake_discord import BOT, GROUP, GUILD, ROLE, THREAD, USERS
from tests.support.agents import Puppet, echo
from tests.telegram.fake import until
from turnlane import Reply
from turnlane.doors.discord import door
from turnlane.doors.discord.sending import messages

pytestmark = pytest.mark.parametrize("fake", ["discord"], indirect=True)


async def test_a_session_that_is_resumed_gets_even_an_edit_that_it_missed(fake, start, agent):
    await start(agent)
    await fake.write("first")
    attempt = await agent.next()
    refused = []

    def refuse_once(method, fields):
        if method == "connect" and not refused:
            refused.append(True)
            raise fake.limit(1)

    fake.intercept = refuse_once
    await fake.drop(may_resume=True)
    await fake.edit(await fake.write("tow"), "two")
    await fake.write("/queue")
    assert "“two”" in (await said(fake, 1))[0]
    await attempt.end(None)
    assert ((await agent.next()).texts, fake.connections, fake.resumes) == (["two"], 1, 1)


async def test_a_lost_session_leaves_no_heartbeat_behind(fake, start):
    before = set(threading.enumerate())
    inbox = await start(echo)
    await fake.drop()
    await until(lambda: fake.connections == 2)
    await inbox.__aexit__()
    for thread in set(threading.enumerate()) - before:
        if "keep-alive" in thread.name:
            thread.join(5)
            assert not thread.is_alive()


async def test_a_crash_loop_cannot_use_up_the_identifies(fake, start):
    for _ in range(door.IDENTIFY_BURST):
        connections, inbox = fake.connections, await start(echo)
        await until(lambda: fake.connections > connections)  # noqa: B023
        await inbox.__aexit__()
    await start(echo, state="waiting")
    assert fake.connections == door.IDENTIFY_BURST
    assert 86_400 / door.IDENTIFY_EVERY_S + door.IDENTIFY_BURST < 1000


async def test_nor_can_one_that_loses_its_store(fake, start):
    fake.remaining = door.IDENTIFIES_KEPT
    inbox = await start(echo, state="waiting")
    assert ("3600 s" in await reported(inbox, "waiting"), fake.connections) == (True, 0)


async def test_a_late_server_is_caught_up_and_a_hidden_channel_is_no_fault(
    fake, start, monkeypatch
):
    monkeypatch.setattr(door, "GUILDS_S", 0.01)
    await (await start(echo)).__aexit__()
    await fake.write("hidden", to="group", channel_id=THREAD)
    await fake.write("while down", to="bot in group")
    fake.guild_after, fake.hidden = 0.5, {THREAD}
    inbox = await start(echo)
    assert await said(fake, 1) == ["re: @lanebot while down"]
    await reported(inbox, "connected")


async def test_a_missing_intent_is_named(fake, start):
    fake.has_intent = False
    inbox = await start(echo, state="unauthorized")
    assert "Message Content intent" in await reported(inbox, "unauthorized")


@pytest.mark.parametrize("allowed", [GUILD, GROUP])
async def test_a_server_or_a_channel_in_allow_admits_its_threads(fake, start, allowed):
    agent = Puppet(echo)
    await start(agent, allow=[allowed])
    await fake.write("in private")
    asked = await fake.write(f"<@&{ROLE}> in a thread", to="group", channel_id=THREAD)
    await said(fake, 1)
    assert (agent.attempts[0].turn.conversation, fake.sent[0].to) == (f"discord:{THREAD}", "thread")
    assert fake.posts[0]["request"]["message_reference"]["message_id"] == asked["id"]


async def test_the_agent_reads_what_a_person_sees(fake, start, agent):
    await start(agent)
    await fake.write(
        "<@22> look",
        to="group",
        type=19,
        mentions=[USERS["bob"]],
        referenced_message={"id": "1", "author": BOT, "content": "Anything else?"},
        sticker_items=[{"name": "Wave"}],
        message_snapshots=[{"message": {"content": "the plan"}}],
        embeds=[{"title": "A page", "fields": [{"name": "Price", "value": "3"}]}],
        poll={"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Yes"}}]},
    )
    (message,) = (await agent.next()).turn.messages
    assert message.text.split("\n> ") == [
        *("@bob_ray look", "Sticker: Wave", "Forwarded: the plan"),
        *("A page", "Price: 3", "Poll: Lunch?", "• Yes"),
    ]
    assert message.meta["reply_to"]["text"] == "Anything else?"


async def test_a_press_is_answered_to_whoever_made_it(fake, start):
    async def asks(turn):
        return await turn.ask("q", "Run `rm *`?", ["Yes"])

    await start(asks)
    await fake.write("go", to="bot in group")
    assert await said(fake, 1) == ["Run `rm *`?"]
    assert fake.posts[0]["content"] == r"Run \`rm \*\`?"
    for user in ("bob", "ann"):
        await fake.press("Yes", user=user)
    await until(lambda: len(fake.callbacks) == 2)
    assert [(each["type"], each["data"].get("flags")) for each in fake.callbacks] == [
        (4, 64),
        (7, None),
    ]


async def test_a_file_past_the_limit_needs_a_person(fake, start):
    async def large(turn):
        return Reply("Here.", attachments=[{"media_type": "a/b", "data": bytes(11 * 2**20)}])

    async def failed():
        return [row for row in (await inbox.outbox("discord:111")).items if row.state == "failed"]

    inbox = await start(large)
    await fake.write("go")
    await said(fake, 1)
    assert "too large" in (await until(failed))[0].error


def test_a_code_block_stays_code_across_a_cut(fake):
    parts = [part.text for part in messages("```py\n" + "x = 1\n" * 700 + "```\nDone.", True)]
    assert len(parts) == 3 and all(len(part) <= 2000 for part in parts)
    assert all(part.startswith("```py\n") and part.count("```") == 2 for part in parts)
    assert "".join(parts).count("x = 1") == 700
