"""Channels, routing, replies and tools."""

import asyncio
import base64

import pytest

from tests.mcpl.host import on_sqlite, refusal
from tests.mcpl.server import SILENCE, Refused, blocks, channel, message
from turnlane import NotDone, NotFound, Reply
from turnlane.core.events import sources
from turnlane.doors.mcpl import Route

AMBIENT = ["chat:ambient"]


async def test_the_first_message_opens_its_channel_and_a_push_for_a_closed_one_says_so(
    host, server
):
    await server.push("while closed", "a", channelId="lobby")
    await server.say("opens it", "m1")
    await server.push("while open", "b", channelId="lobby")
    await host.turns()
    read = host.agent.attempts[0].turn.messages
    assert [event.meta.get("closed", False) for event in read] == [True, False, False]
    assert {(event.source, event.meta["channel"]) for event in read} == {("s", "lobby")}


async def test_the_agent_can_list_open_and_close_channels(host, server):
    await server.request("channels/changed", {"updated": [channel("lobby", address={"room": 4})]})
    assert "closed" in await host.tool("channel_list").call({})
    await host.tool("channel_open").call({"channel": "lobby"})
    assert server.got("channels/open") == [
        {"channelId": "lobby", "type": "chat", "address": {"room": 4}}
    ]
    await server.register("lobby")
    assert "open" in await host.tool("channel_list").call({})
    await host.tool("channel_close").call({"channel": "lobby"})
    assert server.got("channels/close") == [{"channelId": "lobby"}]
    del server.handlers["channels/open"]
    for arguments in ({"channel": "lobby"}, {"channel": "nowhere"}, {}):
        assert (await host.tool("channel_open").call(arguments)).startswith("Error:")
    assert "closed" in await host.tool("channel_list").call({})


@on_sqlite
async def test_open_channels_are_opened_again_on_each_connection(host, server):
    await server.request("channels/register", {"channels": [channel("news", initiallyOpen=True)]})
    await host.rig.clock.settle()
    assert [params["channelId"] for params in server.got("channels/open")] == ["news"]
    await server.drop()
    await server.greeted()
    await host.rig.clock.settle()
    assert [params["channelId"] for params in server.got("channels/open")] == ["news", "news"]
    await host.tool("channel_close").call({"channel": "news"})
    await server.request("channels/register", {"channels": [channel("news", initiallyOpen=True)]})
    await host.rig.clock.settle()
    assert len(server.got("channels/open")) == 2


@on_sqlite
@pytest.mark.parametrize("was_open", [False, True])
async def test_an_open_that_is_answered_with_another_channel_changes_neither(
    host, server, was_open
):
    await server.register("other")
    if was_open:
        await server.say("opens it", "m1")
    before = await host.tool("channel_list").call({})
    server.handlers["channels/open"] = lambda params: {"channel": channel("lobby")}
    assert "another channel" in await host.tool("channel_open").call({"channel": "other"})
    assert await host.tool("channel_list").call({}) == before
    assert server.got("channels/close") == ([] if was_open else [{"channelId": "lobby"}])


@on_sqlite
@pytest.mark.parametrize("answer", [{}, None, {"channel": {"id": ""}}])
async def test_an_open_need_not_be_answered_with_a_channel(host, server, answer):
    server.handlers["channels/open"] = lambda params: answer
    assert await host.tool("channel_open").call({"channel": "lobby"}) == (
        "The channel 'lobby' is open."
    )


@on_sqlite
async def test_a_channel_that_would_not_open_again_is_asked_for_once_it_is_registered(host, server):
    await host.tool("channel_open").call({"channel": "lobby"})
    opens = server.handlers.pop("channels/open")
    await host.restart()
    await server.register("other")
    await host.rig.clock.settle()
    assert len(server.got("channels/open")) == 2
    server.handlers["channels/open"] = opens
    for _ in range(2):
        await server.register("lobby")
        await host.rig.clock.settle()
    assert len(server.got("channels/open")) == 3


async def test_channels_are_judged_one_by_one_and_can_be_removed(host, server):
    added = [channel("a"), {"id": "no type"}, 7, channel("b", direction="sideways")]
    answer = await server.request("channels/changed", {"added": added, "removed": ["lobby"]})
    assert [(r["id"], r["accepted"]) for r in answer["results"]] == [
        ("a", True),
        ("no type", False),
        (None, False),
        ("b", False),
    ]
    assert await server.request("channels/list", {}) == {"channels": [channel("a")]}
    assert (await refusal(server.push("x", "k", channelId="lobby"))).code == -32023
    results = await server.incoming(message("lost", "m1"), message("kept", "m2", "a"))
    assert [result["accepted"] for result in results] == [False, True]
    assert await host.turns() == [["kept"]]


async def test_a_batch_whose_channel_was_removed_is_dropped(host, server):
    await server.push("fallback", "k", deferred=True, channelId="lobby")
    render = await server.next_render()
    await server.request("channels/changed", {"removed": ["lobby"]})
    await render.answer("the change")
    assert (await host.turns(), await host.unread()) == ([], [])


async def test_nothing_but_a_waking_event_moves_the_reply(host, server):
    await server.register("other")
    await server.say("earlier", "m0", "other")
    await host.turns()
    await server.say("question", "m1")
    await server.incoming(
        message("earlier", "m0", "other"),
        message("malformed", "m2", "other", coalesce={"key": "k"}),
        message("chatter", "m3", "other", tags=AMBIENT),
        message("unregistered", "m4", "nowhere"),
    )
    assert await host.turns() == [["question", "chatter"]]
    await server.push("from no channel")
    await host.turns()
    assert [name for name, _ in server.published] == ["other", "lobby"]
    assert server.got("channels/publish")[0]["conversationId"] == "c"


async def test_an_event_that_names_no_channel_is_answered_on_none(host, server):
    await server.say("in public", "m1")
    await host.turns()
    await server.push("a private message")
    await host.turns()
    await host.inbox.schedule("c", "later", "a timer", after=1)
    await host.turns()
    assert server.published == [("lobby", "re: in public"), ("lobby", "re: a timer")]


async def test_two_channels_may_number_their_messages_alike(host, server):
    await server.register("other")
    await server.incoming(message("one", "1"), message("two", "1", "other"), message("one", "1"))
    assert await host.turns() == [["one", "two"]]


async def test_a_deferred_event_can_start_its_channels_conversation(idle_host):
    host, server = idle_host, idle_host.server
    await host.start(conversation="chat:{channel}")
    await server.register("team/red")
    await server.push("fallback", "k", deferred=True, channelId="team/red", featureSet="chat")
    render = await server.next_render()
    await render.answer("three people joined")
    await server.push("from no channel")
    await host.turns()
    assert (render.params["featureSet"], render.params["channelId"]) == ("chat", "team/red")
    assert await host.conversations() == ["chat:s", "chat:team%2Fred"]
    assert server.published == [("team/red", "re: three people joined")]


@on_sqlite
async def test_an_origin_can_name_the_reply_channel_only_if_that_is_registered(idle_host):
    host, server = idle_host, idle_host.server
    await host.start(conversation="{channel}")
    await server.register("lobby")
    await server.push("a mention", origin={"mcplChannelId": "lobby", "authorName": "Noor"})
    await host.turns()
    assert (host.last_read.sender, host.last_read.meta["closed"]) == ("Noor", True)
    await server.push("a claim", origin={"mcplChannelId": "admin"})
    await host.turns()
    assert await host.conversations() == ["lobby", "s"]
    assert server.published == [("lobby", "re: a mention")]


@on_sqlite
@pytest.mark.parametrize("tag", ["chat:mention", "chat:reply", "chat:addressed"])
async def test_ambient_chatter_is_quiet_unless_it_is_addressed(host, server, tag):
    await server.say("chatter", "m1", tags=AMBIENT)
    assert await host.turns() == []
    await server.say("for you", "m2", tags=[*AMBIENT, tag])
    assert await host.turns() == [["chatter", "for you"]]


async def test_a_channel_that_is_tuned_out_wakes_nothing_even_after_a_restart(host, server):
    await host.door.tune("lobby", False)
    await host.door.tune("later", wake=False)
    await host.restart()
    assert (await server.say("too soon", "m0", "later"))["accepted"] is False
    await server.register("lobby", "later")
    await server.say("mention", "m1", tags=["chat:mention"])
    await server.push("notice", "k", channelId="later", retract=True)
    assert await host.turns() == []
    await host.door.tune("lobby", True)
    await server.say("hello", "m2")
    assert await host.turns() == [["mention", "notice", "hello"]]


async def test_a_route_function_picks_the_conversation_lane_and_wake_or_drops(idle_host):
    def route(event):
        routes = {"named": "other", "laned": Route(lane=event.sender), "quiet": Route(wake=False)}
        return routes.get(event.text)

    host, server = idle_host, idle_host.server
    await host.start(route=route)
    await server.register("lobby")
    results = await server.incoming(*(message(t, t) for t in ("named", "laned", "quiet", "spam")))
    assert all(result["accepted"] for result in results)
    assert await host.unread("other") == ["named"]
    assert await host.unread("c", "Noor") == ["laned"]
    assert await host.unread() == ["quiet"]
    assert (await host.inbox.status("c")).lanes["main"].state == "idle"


@pytest.mark.parametrize("follow_up", [{}, {"deferred": True}, {"retract": True}])
async def test_a_follow_up_that_is_dropped_removes_the_unread_and_adds_nothing(
    idle_host, follow_up
):
    host, server = idle_host, idle_host.server
    await host.start(route=lambda event: None if event.text == "dropped" else Route())
    await server.keyed("original")
    assert await server.keyed("dropped", **follow_up) in ("replaced", "consumed")
    assert (await host.turns(), await host.unread()) == ([], [])


async def test_the_follow_ups_of_a_dropped_message_are_dropped_too(idle_host):
    host, server = idle_host, idle_host.server
    await host.start(route=lambda event: None if event.sender == "Noor" else Route())
    await server.register("lobby")
    await asyncio.gather(server.post("spam"), server.keyed("edited spam", channelId="lobby"))
    assert await server.keyed("It was deleted.", channelId="lobby", retract=True) == "consumed"
    assert await host.conversations() == []


async def test_another_message_under_the_same_key_brings_its_own_identity(host, server):
    first = {"eventId": "a", "coalesce": {"key": "k"}, "threadId": "t9", "tags": ["chat:reply"]}
    await server.say("first", "m1", **first)
    await server.say("second", "m2", eventId="b", coalesce={"key": "k"}, author={"id": "u2"})
    assert await host.turns() == [["second"]]
    assert (host.last_read.sender, host.last_read.meta["message_id"]) == ("u2", "m2")
    assert not {"thread_id", "tags"} & host.last_read.meta.keys()


@on_sqlite
async def test_a_source_has_room_for_a_bounded_number_of_channels(host, server, monkeypatch):
    monkeypatch.setattr(sources, "SOURCE_CHANNELS", 2)
    listed = [channel(name) for name in ("lobby", "a", "b")]
    answer = await server.request("channels/register", {"channels": listed})
    assert [result["accepted"] for result in answer["results"]] == [True, True, False]
    await server.request("channels/changed", {"removed": ["a"]})
    await server.register("b")


@on_sqlite
@pytest.mark.parametrize("route", [lambda event: 1 / 0, lambda event: 7, lambda event: "a/b"])
async def test_a_route_function_that_fails_acknowledges_nothing(idle_host, route):
    await idle_host.start(route=route)
    assert (await refusal(idle_host.server.push("kept by its sender"))).code == -32603
    await asyncio.sleep(2)
    assert "`route`" in (await idle_host.shown())[1]
    with pytest.raises(NotFound):
        await idle_host.inbox.status("c")


async def test_a_reply_waits_for_its_server_and_goes_out_once(host, server):
    await server.say("hello", "m1")
    await server.stop()
    await host.turns(25)
    await server.start()
    assert await host.turns(35) == []
    assert server.published == [("lobby", "re: hello")]
    assert (await host.inbox.status("c")).outbox.pending == 0


@on_sqlite
@pytest.mark.parametrize(
    ("answer", "tries", "failed"),
    [
        (Refused(-32000), 2, 0),
        (SILENCE, 2, 0),
        ({"delivered": False}, 1, 1),
        (Refused(-32017), 1, 1),
    ],
)
async def test_a_publish_is_tried_again_unless_it_was_refused(host, server, answer, tries, failed):
    def publish(params):
        server.handlers["channels/publish"] = lambda params: {"delivered": True}
        if isinstance(answer, Refused):
            raise answer
        return answer

    server.handlers["channels/publish"] = publish
    await server.say("hello", "m1")
    await host.turns(40)
    outbox = (await host.inbox.status("c")).outbox
    assert (len(server.published), outbox.pending, outbox.failed) == (tries, 0, failed)


@on_sqlite
async def test_nothing_is_published_without_the_grant_or_to_an_inbound_channel(host, server):
    await server.request("channels/register", {"channels": [channel("feed", direction="inbound")]})
    await server.say("one way", "m1", "feed")
    await host.turns()
    await server.say("hello", "m2")
    await host.door.set_grant(["channels.incoming"])
    assert await host.turns() == [["hello"]]
    assert (server.published, (await host.inbox.status("c")).outbox.failed) == ([], 1)


@on_sqlite
async def test_media_goes_both_ways(host, server):
    async def send_back(turn):
        picture, link = turn.messages[0].attachments
        upload = {"media_type": picture.media_type, "data": await picture.read()}
        return Reply(turn.text, attachments=[upload, {"media_type": "audio/ogg", "url": link.url}])

    host.agent.script = send_back
    picture = {"type": "image", "data": base64.b64encode(b"png").decode(), "mimeType": "image/png"}
    link = {"type": "audio", "uri": "https://example.invalid/a.ogg", "mimeType": "audio/ogg"}
    resource = {"type": "resource", "uri": "doc://7"}
    await server.say(None, "m1", content=[*blocks("look"), picture, link, resource])
    await host.turns()
    (published,) = server.got("channels/publish")
    assert published["content"] == [*blocks("look\n[resource: doc://7]"), picture, link]


@on_sqlite
async def test_a_servers_tools_reach_the_agent_and_follow_its_list(host, server):
    pages = {None: ([{"name": "add"}, {"name": 7}], "more"), "more": ([{"name": "fail"}], None)}
    server.handlers["tools/list"] = lambda params: dict(
        zip(("tools", "nextCursor"), pages[params.get("cursor")], strict=True)
    )
    server.handlers["tools/call"] = lambda params: {
        "content": blocks(str(sum(params["arguments"].values()))),
        "isError": params["name"] == "fail",
    }

    async def use_tools(turn):
        ours = [tool for tool in turn.tools if not tool.name.startswith("channel_")]
        return " ".join([f"{t.source}.{t.name}={await t.call({'a': 1, 'b': 2})}" for t in ours])

    host.agent.script = use_tools
    await server.send(method="notifications/tools/list_changed")
    answered = await host.inbox.wait(await host.inbox.send("any", "go"))
    assert answered.reply == "s.add=3 s.fail=Error: 3"


@on_sqlite
async def test_a_tool_call_says_whether_it_went_out(idle_host):
    host, server = idle_host, idle_host.server
    server.tools = [{"name": "pay"}]
    server.handlers["tools/call"] = lambda params: SILENCE
    await host.start()
    tool = host.tool("pay")
    call = asyncio.create_task(tool.call({}))
    await host.rig.clock.settle()
    await server.stop()
    with pytest.raises(ConnectionError):
        await call
    with pytest.raises(NotDone, match="not connected"):
        await tool.call({})
    await server.start()
    await server.greeted()
    await host.door.set_grant(["pushEvents"])
    with pytest.raises(NotDone, match="grant"):
        await tool.call({})
    assert (host.door.tools("c"), len(server.got("tools/call"))) == ([], 1)


@on_sqlite
async def test_a_turn_that_starts_before_the_connection_has_the_same_tools(idle_host):
    host, server = idle_host, idle_host.server
    server.tools = [{"name": "look"}]
    server.handlers["tools/call"] = lambda params: {"content": blocks("seen")}
    await host.start()
    await host.crash()
    await server.stop()
    await host.open()
    call = asyncio.create_task(host.tool("look").call({}))
    await server.start()
    assert await call == "seen"
