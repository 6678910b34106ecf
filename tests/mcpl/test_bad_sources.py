"""Sources that send malformed items, flood, hang or vanish, over a real WebSocket."""

import asyncio
import copy
import itertools
import json
import random

import pytest

from tests.mcpl.host import on_sqlite, refusal
from tests.mcpl.server import SILENCE, STAMP, blocks, channel, message
from turnlane.core.events import push
from turnlane.doors.mcpl import Mcpl

MIB = 2**20
PUSH = {
    "featureSet": "docs",
    "eventId": "e",
    "timestamp": STAMP,
    "tags": ["chat:dm"],
    "origin": {"mcplChannelId": "lobby", "authorName": "Noor", "messageId": "m"},
    "coalesce": {"key": "k", "deferred": True, "initial": True, "data": 1, "channelId": "lobby"},
    "payload": {"content": [*blocks("x"), {"type": "image", "data": "eA==", "mimeType": "a/b"}]},
}
POST = message("x", "m", eventId="e", threadId="t", metadata={"a": 1}, coalesce={"key": "k"})
WELL_FORMED = [
    ("push/event", PUSH),
    ("push/event", PUSH | {"coalesce": {"key": "k", "retract": True}}),
    ("channels/incoming", {"messages": [POST]}),
    ("channels/register", {"channels": [channel("b", address={"a": 1}, initiallyOpen=True)]}),
    ("channels/changed", {"added": [channel("b")], "updated": [], "removed": ["b"]}),
]
ODD = [None, True, 0, -1, 2**80, 1.5, float("inf"), "", "\x00", "\ud83d", "/", "x" * 2000, [], {}]
ODD += [[None], [[]], {"\ud83d": 1}, json.loads("[" * 200 + "]" * 200), "y" * 70_000]


def places(node):
    members = node.items() if isinstance(node, dict) else enumerate(node)
    for name, member in members:
        yield node, name
        if isinstance(member, dict | list):
            yield from places(member)


@on_sqlite
@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"coalesce": "k"}, "coalesce"),
        ({"coalesce": {}}, "coalesce.key"),
        ({"coalesce": {"key": "é" * 129}}, "coalesce.key"),
        ({"coalesce": {"key": "k", "initial": 1}}, "coalesce.initial"),
        ({"coalesce": {"key": "k", "retract": True, "deferred": True}}, "coalesce.retract"),
        ({"coalesce": {"key": "k", "retract": True, "initial": True}}, "coalesce.retract"),
        ({"coalesce": {"key": "k", "data": 1}}, "coalesce.data"),
        ({"coalesce": {"key": "k", "deferred": True, "data": "é" * 2048}}, "coalesce.data"),
        ({"coalesce": {"key": "k", "channelId": ""}}, "coalesce.channelId"),
        ({"eventId": 7}, "eventId"),
        ({"payload": {"content": "text"}}, "payload.content"),
        ({"payload": {"content": [{"type": "video"}]}}, "payload.content[0].type"),
        ({"payload": {"content": blocks("half a pair \ud83d")}}, "payload.content"),
        ({"payload": {"content": blocks("x" * (MIB + 1))}}, "payload.content"),
        ({"origin": {"padding": "x" * 70_000}}, "origin"),
    ],
)
async def test_a_malformed_push_names_its_field_and_changes_nothing(host, server, change, field):
    await server.keyed("original", initial=True)
    edit = {"featureSet": "docs", "eventId": "e", "coalesce": {"key": "k"}}
    edit["payload"] = {"content": blocks("edit")}
    refused = await refusal(server.request("push/event", edit | change))
    assert (refused.code, refused.data["field"]) == (-32602, field)
    assert await host.unread() == ["original"]
    assert await server.keyed("fine", eventId="e", deferred=True, data="é" * 2047) == "replaced"


async def test_every_mutated_frame_is_answered_and_none_is_the_hosts_fault(host, server, caplog):
    dice = random.Random(4)
    server.render_with("rendered")
    for number in range(700):
        method, params = copy.deepcopy(dice.choice(WELL_FORMED))
        (params.get("messages") or [params])[0]["eventId"] = f"e{number}"
        for holder, name in dice.sample(list(places(params)), dice.choice([1, 1, 2])):
            holder[name] = dice.choice(ODD)
        await server.send(id=f"fuzz-{number}", method=method, params=params)
    await host.turns()
    answers = [answer for answer in server.answers if str(answer["id"]).startswith("fuzz")]
    codes = {answer["error"]["code"] if "error" in answer else 0 for answer in answers}
    assert len(answers) == 700
    assert {0, -32602} <= codes <= {0, -32602, -32003, -32023}
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    await server.push("still here")
    assert (await host.turns())[-1][-1] == "still here"


@on_sqlite
@pytest.mark.parametrize("method", ["initialize", "featureSets/update", "tools/list"])
async def test_odd_answers_in_the_handshake_break_nothing(idle_host, method, caplog):
    host, server = idle_host, idle_host.server
    working, dice = server.handlers[method], random.Random(5)
    server.tools = [{"name": "look", "description": "Looks", "inputSchema": {"type": "object"}}]

    def odd(params):
        answer = [copy.deepcopy(working(params))]
        holder, name = dice.choice(list(places(answer)))
        holder[name] = dice.choice(ODD)
        return answer[0]

    server.handlers[method] = odd
    await host.open()
    for _ in range(25):
        await asyncio.sleep(61)
        await server.drop()
    server.handlers[method] = working
    await asyncio.sleep(80)
    assert await server.push("fine") == {"accepted": True}
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@on_sqlite
@pytest.mark.parametrize(
    "result", [None, {}, {"content": "x"}, {"content": blocks("x" * (MIB + 1))}], ids=range(4)
)
async def test_an_invalid_render_gives_the_fallback(host, server, result):
    server.handlers["push/render"] = lambda params: result
    await server.push("fallback", "k", deferred=True)
    assert await host.turns(1.6) == [["fallback"]]


@on_sqlite
async def test_junk_is_skipped_and_shown_and_every_request_is_answered(host, server):
    for junk in ["not json", "[1]", "7", '{"id":[],"method":"x"}', "[" * 100_000, b"\x00binary"]:
        await server.socket.send(junk)
    await server.send(id=10**6, result="for no request")
    await server.send(method="notifications/unheard_of")
    assert (await refusal(server.request("unheard/of", {}))).code == -32601
    assert (await refusal(server.request("push/event", [1]))).code == -32602
    assert (await refusal(server.request(7, {}))).code == -32600
    assert await server.request("ping", None) == {}
    await asyncio.sleep(2)
    state, detail = await host.shown()
    assert state == "connected" and "not JSON-RPC (5 times)" in detail


@on_sqlite
async def test_an_oversized_frame_costs_only_its_own_connection(host, server):
    await server.push("before")
    with host.rig.clock.busy():
        sending = asyncio.create_task(server.socket.send("x" * (37 * MIB)))
        await server.socket.wait_closed()
        await asyncio.gather(sending, return_exceptions=True)
    await server.greeted()
    await server.push("after")
    await host.turns()
    assert await host.seen() == ["before", "after"]
    assert "over 36 MiB" in (await host.shown())[1]


@on_sqlite
async def test_a_flood_is_refused_at_the_cap_and_others_are_served_meanwhile(
    idle_host, monkeypatch
):
    monkeypatch.setattr(push, "LANE_EVENTS", 2500)
    host, server, other = idle_host, idle_host.server, await idle_host.new_server()
    await host.start(Mcpl("other", other.url))
    await other.greeted()
    with host.rig.clock.busy():
        flood = [asyncio.create_task(server.push("x", tags=["chat:ambient"])) for _ in range(2550)]
        await flood[0]
        await other.push("not held up")
        assert not flood[-1].done()
        results = await asyncio.gather(*flood)
    refused = {"accepted": False, "reason": "queue_full"}
    assert results == [{"accepted": True}] * 2500 + [refused] * 50
    assert await host.turns() == [["not held up"]]
    assert "queue was full (50 times)" in (await host.shown())[1]


@on_sqlite
async def test_a_source_that_outruns_the_store_is_not_read_until_it_catches_up(idle_host):
    host, server, routed = idle_host, idle_host.server, []
    await host.start(route=lambda event: routed.append(event) or "c")
    gate = host.rig.faults.stall_commit()
    flood = asyncio.gather(*(server.keyed(f"version {n}") for n in range(800)))
    await gate.reached.wait()
    await asyncio.sleep(0.1)
    assert len(routed) == 512
    gate.opened.set()
    await flood
    assert await host.turns() == [["version 799"]]
    assert "slowed down" in (await host.shown())[1]


async def test_a_failed_commit_asks_the_server_to_try_again(host, server):
    for send in (lambda: server.push("push", eventId="e"), lambda: server.say("post", "m1")):
        host.rig.faults.full = True
        assert (await refusal(send())).code == -32000
        host.rig.faults.heal()
        assert (await send())["accepted"] is True
    assert await host.turns() == [["push", "post"]]


@on_sqlite
async def test_pipelined_items_take_effect_in_the_order_sent(host, server):
    sends = [
        server.request("channels/changed", {"added": [channel("new")]}),
        server.post("v1", channel="new", initial=True),
        server.keyed("v2", channelId="new", timestamp="1999-01-01T00:00:00Z"),
        server.push("named", origin={"mcplChannelId": "new"}),
        server.post("v3", channel="new"),
        server.push("last"),
    ]
    await asyncio.gather(*sends)
    assert await host.turns() == [["v3", "named", "last"]]


@on_sqlite
async def test_a_server_that_hangs_is_shown_and_connected_again(host, server):
    server.handlers["ping"] = lambda params: SILENCE
    await asyncio.sleep(20.5)
    assert "is slow to answer" in (await host.shown())[1]
    await asyncio.sleep(25)
    assert "did not answer ping" in (await host.shown())[1]
    await server.greeted()
    assert len(server.got("initialize")) == 2


@on_sqlite
async def test_reconnection_backs_off_to_a_cap_until_a_connection_lasts(idle_host):
    host, server, times = idle_host, idle_host.server, []
    working = server.handlers["initialize"]

    def die(params):
        times.append(asyncio.get_running_loop().time())
        return server.drop()

    server.handlers["initialize"] = die
    await host.open()
    await asyncio.sleep(200)
    waits = [round(b - a, 2) for a, b in itertools.pairwise(times)]
    assert waits[:9] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
    assert (await host.shown())[0] == "disconnected"
    server.handlers["initialize"] = working
    await server.greeted()
    await asyncio.sleep(61)
    await server.drop()
    await asyncio.sleep(0.3)
    assert (await host.shown())[0] == "connected"
