"""Legacy mode, against a server with the habits of discord-mcpl."""

import pytest

from tests.mcpl.discord import DEV, DM, GENERAL, Discord, mcpl_id
from tests.mcpl.host import on_sqlite

pytestmark = on_sqlite


@pytest.fixture
async def host(idle_host):
    idle_host.discord = Discord(idle_host.server)
    idle_host.discord.forget()
    await idle_host.start(legacy=True)
    await idle_host.discord.register()
    await idle_host.tool("channel_open").call({"channel": mcpl_id(DEV)})
    return idle_host


@pytest.fixture
def discord(host):
    return host.discord


async def test_every_edit_of_a_private_message_is_answered_there(host, server, discord):
    await discord.say(DM, "1", "first")
    await host.turns()
    for text in ("one", "two", "one"):
        await discord.edit(DM, "1", text)
        await discord.say(GENERAL, f"{len(server.published)}0", "hello", mention=True)
        assert sorted(await host.turns()) == [["hello"], [text]]
    private = [text for name, text in server.published if name == mcpl_id(DM)]
    assert private == ["re: first", "re: one", "re: two", "re: one"]


async def test_an_edit_that_is_sent_again_is_read_once(host, server):
    for text in ("one", "one", "two"):
        await server.push(text, featureSet="discord.messaging", eventId="discord_edit_1")
    assert await host.turns() == [["one", "two"]]


async def test_outside_legacy_mode_an_id_names_one_event(idle_host):
    idle_host.server.manifest["featureSets"] = {"discord.messaging": {"uses": ["pushEvents"]}}
    await idle_host.start()
    for text in ("one", "two"):
        await idle_host.server.push(text, featureSet="discord.messaging", eventId="discord_edit_1")
    assert await idle_host.turns() == [["one"]]


async def test_what_follows_ambient_talk_is_read_and_wakes_nothing(host, discord):
    await discord.say(DEV, "1", "chatter")
    await discord.edit(DEV, "1", "edited")
    await discord.react(DEV, "1")
    await discord.delete(DEV, "1")
    await discord.catch_up(DEV, "2", "missed")
    assert await host.turns() == []
    await discord.react(DEV, "3", own=True)
    assert await host.turns() == [["chatter", "edited", "reacted", "deleted", "missed", "reacted"]]


async def test_each_catch_up_is_answered_once_in_its_own_channel(host, server, discord):
    await discord.say(DM, "1", "first")
    await host.turns()
    for _ in range(2):
        await discord.catch_up(DM, "2", "secret")
        await discord.catch_up(GENERAL, "3", "public", mention=True)
    await host.turns()
    expected = [(mcpl_id(GENERAL), "re: public"), (mcpl_id(DM), "re: secret")]
    assert sorted(server.published[1:]) == expected


async def test_an_edit_in_a_channel_that_was_never_registered_is_answered_nowhere(
    host, server, discord
):
    await discord.edit(DM, "1", "secret")
    await discord.say(GENERAL, "2", "public", mention=True)
    assert sorted(await host.turns()) == [["public"], ["secret"]]
    assert server.published == [(mcpl_id(GENERAL), "re: public")]


async def test_a_private_channel_that_it_forgot_does_not_open_a_public_one(host, discord):
    await discord.say(DM, "1", "first")
    await host.tool("channel_open").call({"channel": mcpl_id(DM)})
    await host.turns()
    discord.forget()
    await host.restart(legacy=True)
    await discord.register()
    await discord.say(GENERAL, "2", "not followed")
    await discord.say(DM, "3", "back")
    assert await host.turns() == [["back"]]
    await discord.say(DM, "4", "again")
    assert await host.turns() == [["again"]]
    assert "feature_set" not in host.last_read.meta, "it was pushed, so the channel is not open"
