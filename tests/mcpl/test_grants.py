"""The handshake, grants, feature sets, bindings and a source's set-up."""

import asyncio

import pytest

from tests.mcpl.host import on_sqlite, refusal
from tests.mcpl.server import SILENCE, channel, message
from turnlane import Invalid, Policy
from turnlane.doors.mcpl import Mcpl

CHANNELS = [f"channels.{leaf}" for leaf in ("register", "incoming", "lifecycle", "publish")]
URL = "ws://127.0.0.1:9"


def granted(server):
    return server.got("featureSets/update")[-1]


@on_sqlite
async def test_the_handshake_is_repeated_in_order_on_every_connection(host, server):
    await server.drop()
    await server.greeted()
    await host.rig.clock.settle()
    handshake = ["initialize", "notifications/initialized", "featureSets/update", "tools/list"]
    assert [method for method, _ in server.calls] == handshake * 2
    assert granted(server) == {
        "effectiveCapabilities": ["tools", "pushEvents", *CHANNELS],
        "enabled": ["docs", "chat"],
        "disabled": [],
    }
    assert await host.shown() == ("connected", "the connection was lost")


@on_sqlite
@pytest.mark.parametrize(
    ("grant", "expected"),
    [
        (None, ["tools", "pushEvents", "channels.incoming"]),
        (["*"], ["tools", "pushEvents"]),
        (["channels.*"], ["channels.incoming"]),
        (["channels", "inferenceRequest", "channels.publish"], []),
        ([], []),
    ],
)
async def test_a_grant_is_what_is_both_advertised_and_allowed(idle_host, grant, expected):
    idle_host.server.manifest |= {"channels": {"incoming": True, "typing": True}}
    idle_host.server.manifest["inferenceRequest"] = True
    await idle_host.start(grant=grant)
    assert granted(idle_host.server)["effectiveCapabilities"] == expected


@on_sqlite
async def test_a_feature_set_is_enabled_only_if_all_that_it_uses_is_granted(idle_host):
    host, server = idle_host, idle_host.server
    server.manifest["featureSets"] = [
        {"name": "docs", "uses": ["pushEvents", "tools"]},
        {"name": "quiet", "uses": ["tools"]},
        {"name": "empty", "uses": []},
        {"name": "unknown", "uses": ["pushEvents", "scopedAccess"]},
        {"name": "greedy", "uses": ["pushEvents", "modelInfo"]},
    ]
    await host.start()
    assert granted(server)["enabled"] == ["docs", "quiet"]
    assert granted(server)["disabled"] == ["empty", "unknown", "greedy"]
    assert await server.push("fine") == {"accepted": True}
    for name, code in [("quiet", -32002), ("empty", -32001), ("greedy", -32001), ("nope", -32003)]:
        refused = await refusal(server.push("refused", featureSet=name))
        assert (refused.code, refused.data["featureSet"]) == (code, name)
    state, detail = await host.shown()
    assert state == "degraded" and "'greedy' needs modelInfo" in detail
    assert await host.turns() == [["fine"]]


async def test_a_reconnect_restores_no_grant_until_it_is_accepted_again(host, server):
    receipt = asyncio.get_running_loop().create_future()
    server.handlers["featureSets/update"] = lambda params: receipt
    await server.drop()
    await asyncio.sleep(3)
    assert (await refusal(server.push("early"))).data["capability"] == "pushEvents"
    for method, params in [
        ("channels/incoming", {"messages": [message("early", "m1")]}),
        ("channels/register", {"channels": [channel("new")]}),
        ("channels/list", {}),
    ]:
        assert (await refusal(server.request(method, params))).code == -32002
    receipt.set_result({"accepted": True})
    await server.greeted()
    await server.register("right behind the receipt")
    assert await host.conversations() == []


async def test_a_reduction_holds_at_once_and_an_expansion_waits_for_its_receipt(host, server):
    receipts = asyncio.Queue()
    server.handlers["featureSets/update"] = lambda params: receipts.get()
    await server.push("once", eventId="e")
    await host.door.set_grant(["tools"])
    assert (await refusal(server.push("once", eventId="e"))).code == -32002
    await host.rig.clock.settle()
    assert granted(server)["effectiveCapabilities"] == ["tools"]
    receipts.put_nowait({"accepted": True})
    await host.door.set_grant(["pushEvents"])
    await host.rig.clock.settle()
    assert (await refusal(server.push("early"))).code == -32002
    receipts.put_nowait({"accepted": True, "effectiveCapabilities": CHANNELS})
    await host.rig.clock.settle()
    assert await server.push("again") == {"accepted": True}
    assert (await refusal(server.register("other"))).code == -32002


@on_sqlite
async def test_a_late_receipt_cannot_undo_a_newer_reduction(idle_host):
    host, server, receipts = idle_host, idle_host.server, asyncio.Queue()
    server.handlers["featureSets/update"] = lambda params: receipts.get()
    await host.open()
    await asyncio.sleep(1)
    await host.door.set_grant([])
    receipts.put_nowait({"accepted": True})
    await server.greeted()
    assert (await refusal(server.push("revoked"))).code == -32002


async def test_a_narrowed_grant_lasts_until_the_configured_one_changes(host, server):
    await host.door.set_grant(["tools"])
    await host.restart()
    assert granted(server)["effectiveCapabilities"] == ["tools"]
    assert "set_grant" in (await host.shown())[1]
    await host.restart(grant=["pushEvents"])
    assert granted(server)["effectiveCapabilities"] == ["pushEvents"]


async def test_a_narrower_configuration_drops_a_batch_with_the_server_down(host, server):
    await server.push("fallback", "k", deferred=True)
    await server.next_render()
    await host.crash()
    await server.stop()
    await host.open(grant=["tools"])
    assert await host.turns() == []
    assert await host.unread() == []


@pytest.mark.parametrize("frozen", [False, True])
async def test_a_new_endpoint_gets_nothing_that_was_meant_for_the_old(host, server, frozen):
    await server.say("hello", "m1")
    await server.push("fallback", "k", deferred=True, data="private", eventId="old")
    if frozen:
        await server.next_render()
    await host.crash()
    host.server = new = await host.new_server()
    await host.start()
    assert (await new.say("unregistered here", "m2"))["accepted"] is False
    await new.register("lobby")
    assert await host.turns(20) == [["hello"]]
    assert (new.got("push/render"), new.published) == ([], [])
    assert ("event.dropped", "old") in await host.log()
    assert (await host.inbox.status("c")).outbox.failed == 1


@on_sqlite
async def test_a_server_that_refuses_its_grant_keeps_only_its_tools(idle_host):
    host, server = idle_host, idle_host.server
    server.tools = [{"name": "look", "inputSchema": {"type": "object"}}]
    server.handlers["featureSets/update"] = lambda _: {"accepted": False, "fallback": "mcp-only"}
    await host.start()
    assert (await refusal(server.push("no"))).code == -32002
    assert [tool.name for tool in host.door.tools("c")] == ["look"]
    assert (await host.shown())[0] == "degraded"


@on_sqlite
@pytest.mark.parametrize(
    ("method", "answer", "detail"),
    [
        ("featureSets/update", {"accepted": False, "fallback": "close"}, "refused its grant"),
        ("featureSets/update", SILENCE, "did not answer featureSets/update"),
        ("initialize", SILENCE, "did not answer initialize"),
    ],
)
async def test_a_handshake_that_fails_is_shown_and_tried_again(idle_host, method, answer, detail):
    host, server = idle_host, idle_host.server
    working, server.handlers[method] = server.handlers[method], lambda params: answer
    await host.open()
    await asyncio.sleep(30.5)
    assert detail in (await host.shown())[1]
    server.handlers[method] = working
    await asyncio.sleep(70)
    assert await server.push("at last") == {"accepted": True}


@on_sqlite
async def test_a_plain_mcp_server_gives_its_tools_and_is_sent_no_grant(idle_host):
    host, server = idle_host, idle_host.server
    server.capabilities = {"tools": {}}
    server.tools = [{"name": "look"}]
    await host.open(legacy=True)
    await asyncio.sleep(1)
    assert server.got("featureSets/update") == []
    assert [tool.name for tool in host.door.tools("c")] == ["look"]
    assert (await refusal(server.push("no"))).code == -32002


@on_sqlite
async def test_a_token_reaches_the_server_and_no_log_or_status(idle_host, caplog):
    host, server = idle_host, idle_host.server
    caplog.set_level("DEBUG")
    caplog.set_level("ERROR", "websockets.server")
    caplog.handler.setLevel("DEBUG")
    await host.start(url=f"{server.url}/feed?token=hunter2")
    await server.push("private words")
    await server.stop()
    await host.turns()
    assert server.paths == ["/feed?token=hunter2"]
    said = f"{caplog.text} {await host.shown()} {host.door!r}"
    assert "cannot connect" in said and "hunter2" not in said and "private words" not in said


@on_sqlite
async def test_a_sources_conversations_follow_its_own_policy(idle_host):
    await idle_host.start(policy={"window": 0.25}, inbox={"policy": "attended"})
    await idle_host.server.push("hello")
    policy = (await idle_host.inbox.status("c")).policy
    assert policy == Policy("unattended", window=0.25).rules


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "either `url` or `command`"),
        ({"url": URL, "command": ["x"]}, "not both"),
        ({"url": "http://127.0.0.1"}, "ws://"),
        ({"url": "ws://127.0.0.1:port"}, "ws://"),
        ({"command": "node server.js"}, "list of strings"),
        ({"command": []}, "list of strings"),
        ({"url": URL, "name": "a/b"}, "source"),
        ({"url": URL, "conversation": "{chanel}"}, "{chanel}"),
        ({"url": URL, "conversation": ""}, "conversation"),
        ({"url": URL, "grant": "pushEvents"}, "list"),
        ({"url": URL, "grant": ["pushEvent"]}, "pushEvent"),
        ({"url": URL, "legacy": "yes"}, "legacy"),
        ({"url": URL, "policy": {"widow": 1}}, "widow"),
        ({"url": URL, "route": asyncio.sleep}, "not async"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, named):
    with pytest.raises(Invalid) as refused:
        Mcpl(**{"name": "s"} | options)
    assert named in str(refused.value)


async def test_a_source_cannot_be_steered_outside_an_inbox():
    with pytest.raises(Invalid, match="open Inbox"):
        await Mcpl("s", "mcpl://127.0.0.1:9").set_grant([])
