"""RFC-006's vectors for plain events, identity and scope. docs/mcpl-vectors.md gives the labels."""

import asyncio

import pytest

from tests.mcpl.host import on_sqlite, refusal
from tests.mcpl.server import message, outcome
from turnlane.doors.mcpl import Mcpl, Route

pytestmark = on_sqlite


async def test_a_new_subject_is_first(host, server):
    result = await server.push("born", "k", initial=True)
    assert result == {"accepted": True, "coalesce": {"outcome": "first"}}
    assert await host.turns() == [["born"]]


async def test_a_subject_first_seen_without_initial_is_appended(host, server):
    assert await server.keyed("of unknown age") == "appended"
    assert await host.turns() == [["of unknown age"]]


async def test_an_unread_event_is_replaced_without_a_trace(host, server):
    await server.push("draft", "k", initial=True, eventId="one")
    result = await server.push("final", "k")
    assert result["coalesce"] == {"outcome": "replaced", "priorEventId": "one"}
    assert await host.turns() == [["final"]]
    assert "draft" not in repr(await host.inbox.transcript("c"))


async def test_an_event_that_was_read_stays(host, server):
    await server.push("draft", "k", initial=True, eventId="one")
    await host.turns()
    result = await server.push("final", "k")
    assert result["coalesce"] == {"outcome": "appended", "priorEventId": "one"}
    assert await host.turns() == [["final"]]
    assert await host.seen() == ["draft", "final"]


async def test_a_turn_that_fails_has_still_read_its_event(host, server):
    async def fail(turn):
        raise RuntimeError("the model is down")

    host.agent.script = fail
    await server.keyed("draft", initial=True)
    assert await host.turns(2) == [["draft"]]
    assert await server.keyed("final") == "appended"
    assert await host.seen() == ["draft"]


async def test_nothing_can_summarise_an_event_without_reading_it(host, server):
    host.agent.script = None
    await host.inbox.send("c", "sum up", lane="side")
    attempt = await host.agent.next()
    await host.hold()
    await server.keyed("draft", initial=True)
    assert await attempt.history() == []
    assert await host.seen() == []
    await host.release()
    await host.agent.next()
    assert await attempt.history() == [("event", "draft")]
    assert await server.keyed("final") == "appended"


async def test_of_many_unread_edits_the_last_is_read(host, server):
    await server.keyed("v0", initial=True)
    assert [await server.keyed(f"v{n}") for n in (1, 2, 3)] == ["replaced"] * 3
    assert await host.turns() == [["v3"]]


async def test_an_unread_event_stays_replaceable_across_a_restart(host, server):
    await host.hold()
    await server.keyed("draft", initial=True)
    await host.restart()
    assert await server.keyed("final") == "replaced"
    await host.release()
    assert await host.turns() == [["final"]]


async def test_a_message_is_deduplicated_by_its_event_id(host, server):
    create = {"eventId": "a", "coalesce": {"key": "k", "initial": True}}
    first = await server.say("draft", "m1", **create)
    assert (
        outcome(await server.say("final", "m1", eventId="b", coalesce={"key": "k"})) == "replaced"
    )
    assert await server.say("draft", "m1", **create) == first
    assert await host.turns() == [["final"]]


async def test_a_key_never_crosses_a_server_a_set_a_channel_or_a_kind_of_scope(idle_host):
    host, server, other = idle_host, idle_host.server, await idle_host.new_server()
    await host.start(Mcpl("other", other.url, conversation="c"))
    await other.greeted()
    await server.register("lobby", "docs")
    outcomes = [
        await server.keyed("set docs", initial=True, eventId="same"),
        await other.keyed("other server", initial=True, eventId="same"),
        await server.keyed("set chat", initial=True, featureSet="chat"),
        await server.keyed("channel lobby", initial=True, channelId="lobby"),
        await server.keyed("channel docs", initial=True, channelId="docs"),
    ]
    assert outcomes == ["first"] * 5
    assert await host.turns() == [
        ["set docs", "other server", "set chat", "channel lobby", "channel docs"]
    ]


async def test_pushes_edit_and_delete_an_incoming_message(host, server):
    assert await server.post("oops", initial=True) == "first"
    assert await server.keyed("oops!", channelId="lobby") == "replaced"
    assert await server.keyed("It was deleted.", channelId="lobby", retract=True) == "retracted"
    assert await host.turns() == []
    assert await host.seen() == []


async def test_an_incoming_message_edits_a_push(host, server):
    assert await server.keyed("draft", channelId="lobby", initial=True) == "first"
    assert await server.post("final") == "replaced"
    assert await host.turns() == [["final"]]


async def test_an_edit_after_its_channel_closed_reaches_only_the_first_audience(idle_host):
    host, server, routes = idle_host, idle_host.server, iter([Route("c"), Route("elsewhere")])
    await host.start(route=lambda event: next(routes))
    await server.register("lobby")
    await server.post("draft", initial=True)
    await host.tool("channel_close").call({"channel": "lobby"})
    assert await server.keyed("final", channelId="lobby") == "replaced"
    assert await host.turns() == [["final"]]
    assert await host.conversations() == ["c"]


async def test_a_revoked_channel_cannot_edit_or_retract(host, server):
    await server.post("stays", initial=True)
    await host.door.set_grant(["pushEvents", "channels.register"])
    assert (await refusal(server.push("edit", "k", channelId="lobby"))).code == -32017
    assert (await refusal(server.push("gone", "k", channelId="lobby", retract=True))).code == -32017
    assert await host.turns() == [["stays"]]


@pytest.mark.parametrize("claim", ["channelId", "mcplChannelId"])
async def test_an_origin_selects_no_scope(host, server, claim):
    await server.post("in the channel", initial=True)
    assert await server.keyed("in the set", origin={claim: "lobby"}) == "appended"
    assert await host.turns() == [["in the channel", "in the set"]]


async def test_every_coalescing_leaf_is_advertised(server):
    manifest = server.got("initialize")[0]["capabilities"]["experimental"]["mcpl"]
    assert manifest["eventCoalescing"] == {
        "pushEvents": True,
        "channelsIncoming": True,
        "deferred": True,
        "channelScopedPush": True,
        "retryWindowMs": 3_600_000,
    }


@pytest.mark.parametrize("event_id", [{}, {"eventId": ""}])
async def test_a_coalesced_message_with_no_event_id_fails_alone(host, server, event_id):
    await server.post("draft", initial=True)
    results = await server.incoming(
        message("lost edit", "m1", coalesce={"key": "k"}, **event_id), message("sibling", "m2")
    )
    assert results[0] == {"messageId": "m1", "accepted": False, "reason": "coalesce_invalid"}
    assert await host.unread() == ["draft", "sibling"]
    assert await server.post("final") == "replaced"


async def test_a_retry_has_one_effect_and_the_same_result(host, server):
    first = await server.push("once", "k", initial=True, eventId="e")
    retries = [server.push(text, "k", eventId="e") for text in ("once", "another body")]
    assert await asyncio.gather(*retries) == [first, first]
    assert await host.turns() == [["once"]]


async def test_constant_replacement_postpones_nothing(host, server):
    await server.keyed("v0", initial=True)
    for n in (1, 2, 3):
        assert await host.turns(0.4) == []
        assert await server.keyed(f"v{n}") == "replaced"
    assert await host.turns(0.4) == [["v3"]]


async def test_the_update_log_names_what_was_displaced_or_discarded(host, server):
    await server.push("draft", "k", initial=True, eventId="draft")
    await server.push("edit", "k", eventId="edit")
    await server.push(None, "k", retract=True)
    await server.push("changed", "d", deferred=True, eventId="folded")
    await server.push("changed", "d", deferred=True, eventId="late")
    render = await server.next_render()
    await host.turns()
    await render.answer("too late")
    assert set(await host.log()) >= {
        ("event.replaced", "draft"),
        ("event.retracted", "edit"),
        ("event.replaced", "folded"),
        ("event.discarded", "late"),
    }


async def test_a_malformed_item_fails_alone_in_either_method(host, server):
    refused = await refusal(server.push("long key", "k" * 257))
    assert (refused.code, refused.data["field"]) == (-32602, "coalesce.key")
    deferred = message("two", "m2", eventId="e2", coalesce={"key": "k", "deferred": True})
    results = await server.incoming(message("one", "m1"), deferred, message("three", "m3"))
    assert [result["accepted"] for result in results] == [True, False, True]
    assert results[1]["reason"] == "coalesce_invalid"
    assert await host.turns() == [["one", "three"]]


async def test_the_wake_follows_the_present_version(host, server):
    await server.keyed("urgent", initial=True)
    assert await server.keyed("never mind", tags=["chat:ambient"]) == "replaced"
    assert await host.turns() == []
    assert await server.keyed("urgent again") == "replaced"
    assert await host.turns() == [["urgent again"]]


async def test_replacements_leave_another_events_window_alone(host, server):
    await server.keyed("v0", initial=True)
    await asyncio.sleep(1)
    await server.push("unrelated")
    due = (await host.inbox.status("c")).lanes["main"].due
    assert host.rig.clock.until(due) == pytest.approx(1.5, abs=0.01)
    for n in (1, 2, 3):
        assert await host.turns(0.45) == []
        await server.keyed(f"v{n}")
        assert (await host.inbox.status("c")).lanes["main"].due == due
    assert await host.turns(0.2) == [["v3", "unrelated"]]


@pytest.mark.parametrize("read_first", [False, True])
async def test_a_pushed_edit_keeps_the_message_that_it_edits(host, server, read_first):
    create = {"eventId": "a", "threadId": "t9", "coalesce": {"key": "k", "initial": True}}
    await server.say("draft", "m7", **create)
    if read_first:
        await host.turns()
    await server.keyed("final", channelId="lobby")
    assert await host.turns() == [["final"]]
    edit = host.last_read
    assert (edit.meta["message_id"], edit.meta["thread_id"], edit.sender) == ("m7", "t9", "Noor")
    assert server.published[-1] == ("lobby", "re: final")
