"""What is said in private is answered in its own channel, or nowhere."""

import asyncio

import pytest

from tests.mcpl.host import on_sqlite
from tests.mcpl.server import channel
from turnlane.doors.mcpl import Route

DM = channel("dm", address={"channelId": "301"}, metadata={"channelType": "dm"})
#: How a private push may say where it is from, and the channel that must get its answer.
PRIVATE = {
    "tagged": ({"tags": ["chat:dm"], "origin": {"mcplChannelId": "plain"}}, "plain"),
    "by its id": ({"origin": {"channelId": "dm"}}, "dm"),
    "by its address": ({"origin": {"channelId": "301"}}, "dm"),
    "unknown address": ({"origin": {"channelId": "999"}}, None),
    "unregistered": ({"origin": {"mcplChannelId": "gone", "channelId": "lobby"}}, None),
    "only tagged": ({"tags": ["chat:private"]}, None),
}
each_private = pytest.mark.parametrize(("said", "own"), PRIVATE.values(), ids=PRIVATE)


async def start(host, legacy=True, **options):
    await host.start(legacy=legacy, **options)
    listed = [channel("lobby", address={"channelId": "201"}), channel("plain"), DM]
    await host.server.request("channels/register", {"channels": listed})
    return host, host.server


def answers(own):
    return sorted([("lobby", "re: public"), *([(own, "re: secret")] if own else [])])


@on_sqlite
@each_private
@pytest.mark.parametrize("gap", [0, 10], ids=["in one window", "apart"])
@pytest.mark.parametrize("private_first", [True, False])
async def test_a_private_push_is_not_answered_in_public(idle_host, said, own, gap, private_first):
    host, server = await start(idle_host, conversation=None)
    steps = [lambda: server.push("secret", **said), lambda: server.say("public", "m1")]
    for step in steps if private_first else reversed(steps):
        await step()
        await asyncio.sleep(gap)
    assert sorted(await host.turns()) == [["public"], ["secret"]]
    assert sorted(server.published) == answers(own)


@on_sqlite
@each_private
async def test_a_private_push_does_not_fold_into_a_public_turn(idle_host, said, own):
    async def slow(turn):
        await asyncio.sleep(4)
        await turn.fold()
        return "re: " + " ".join(entry.text for entry in turn.messages)

    host, server = await start(idle_host, policy={"when_busy": "fold"})
    host.agent.script = slow
    await server.say("public", "m1")
    await asyncio.sleep(2)
    await server.push("secret", **said)
    await host.turns(30)
    assert sorted(server.published) == answers(own)


@pytest.mark.parametrize("route", [None, lambda event: Route(), lambda event: "elsewhere"])
async def test_each_private_channel_has_its_own_turn(idle_host, route):
    host, server = await start(idle_host, legacy=False, route=route)
    await server.say("one", "m1", "dm", tags=["chat:ambient", "chat:dm"])
    await server.say("two", "m2", "plain", tags=["chat:dm"])
    await server.say("public", "m3")
    await host.turns()
    expected = [("dm", "re: one"), ("lobby", "re: public"), ("plain", "re: two")]
    assert sorted(server.published) == expected


@on_sqlite
@pytest.mark.parametrize(
    ("options", "conversation", "lane"),
    [
        ({}, "c", "private:dm"),
        ({"conversation": "{channel}"}, "dm", "main"),
        ({"conversation": "{channel}", "route": lambda event: "all"}, "all", "private:dm"),
        ({"route": lambda event: Route(lane="mine")}, "c", "mine"),
    ],
)
async def test_the_lane_of_a_private_message(idle_host, options, conversation, lane):
    host, server = await start(idle_host, **options)
    await server.say("secret", "m1", "dm", tags=["chat:dm"])
    assert await host.unread(conversation, lane) == ["secret"]


@pytest.mark.parametrize("legacy", [True, False], ids=["two have it", "not legacy"])
async def test_an_address_that_would_be_a_guess_names_no_channel(idle_host, legacy):
    host, server = await start(idle_host, legacy)
    if legacy:
        await server.request("channels/changed", {"added": [DM | {"id": "twin"}]})
    await server.push("secret", origin={"channelId": "301"})
    assert await host.unread("c", "no-channel") == ["secret"]
    assert (await host.turns(), server.published) == ([["secret"]], [])
    async with asyncio.timeout(5), host.inbox.updates("c", after=0) as updates:
        unsent = await anext(update async for update in updates if update.type == "outbox.unsent")
    assert unsent.cause == "no_channel"


@on_sqlite
async def test_a_source_with_no_channels_keeps_to_the_main_lane(idle_host):
    await idle_host.start(legacy=True)
    await idle_host.server.push("news", origin={"channelId": "301"}, tags=["chat:dm"])
    assert await idle_host.unread() == ["news"]
