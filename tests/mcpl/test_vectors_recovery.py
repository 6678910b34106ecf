"""RFC-006's vectors for retraction and recovery. docs/mcpl-vectors.md gives the labels."""

import asyncio

import pytest

from tests.mcpl.server import outcome

HOUR_S = 3600
#: By this long after a start, the inbox has pruned.
PRUNE_S = 2


async def delete(server, notice="It was deleted.", key="k", **more):
    return await server.keyed(notice, key, retract=True, **more)


async def reconnect(server):
    await server.drop()
    await server.greeted()


async def prune(host):
    """Let more than the retention period pass, with the host down."""
    await host.crash()
    host.rig.clock.set_by(8 * 24 * HOUR_S)
    await host.start()
    await asyncio.sleep(PRUNE_S)


async def test_what_was_never_read_is_retracted_without_a_trace(host, server):
    await server.keyed("draft", initial=True)
    await server.keyed("edit")
    assert await delete(server) == "retracted"
    assert await host.turns() == []
    assert (await host.seen(), await host.unread()) == ([], [])


async def test_deleting_what_was_read_removes_its_edit_and_leaves_a_notice(host, server):
    await server.keyed("original", initial=True)
    await host.turns()
    assert await server.keyed("edit") == "appended"
    assert await delete(server) == "noted"
    await host.turns()
    assert await host.seen() == ["original", "It was deleted."]


@pytest.mark.parametrize("scope", [{}, {"channelId": "lobby"}], ids=["set", "channel"])
async def test_an_empty_retraction_of_what_was_read_adds_nothing(host, server, scope):
    await server.keyed("original", initial=True, **scope)
    await host.turns()
    assert await delete(server, None, **scope) == "consumed"
    assert await host.turns() == []
    assert await host.seen() == ["original"]


async def test_history_is_exact_after_a_restart(host, server):
    await server.keyed("read", "read", initial=True)
    await host.turns()
    await host.hold()
    await server.keyed("unread", "unread", initial=True)
    await host.restart()
    assert await delete(server, key="read") == "noted"
    assert await delete(server, key="unread") == "retracted"
    assert await host.unread() == ["It was deleted."]


async def test_history_is_never_too_low_after_pruning(host, server):
    await server.keyed("read", "read", initial=True, eventId="old")
    await host.turns()
    await server.keyed("unread", "unread", initial=True, tags=["chat:ambient"])
    await prune(host)
    assert outcome(await server.push("x", "x", retract=True, eventId="old")) == "noted"
    assert await delete(server, key="read") == "noted"
    assert await delete(server, key="unread") == "retracted"


async def test_retracting_a_key_never_seen_is_noted(host, server):
    assert await delete(server) == "noted"
    assert await host.turns() == [["It was deleted."]]


async def test_history_outlasts_a_retraction_and_its_notice_is_never_displaced(host, server):
    await server.keyed("original", initial=True)
    await host.turns()
    assert await delete(server, "Deleted once.") == "noted"
    assert await server.keyed("again") == "appended"
    assert await delete(server, "Deleted twice.") == "noted"
    assert await host.turns() == [["Deleted once.", "Deleted twice."]]


@pytest.mark.parametrize("loss", [lambda host: host.restart(), prune], ids=["restart", "pruning"])
async def test_only_initial_shows_that_a_new_key_has_no_history(host, server, loss):
    await server.keyed("earlier", "earlier", initial=True)
    await host.turns()
    await loss(host)
    for key, initial, expected in [("claimed", True, "retracted"), ("unclaimed", False, "noted")]:
        await server.keyed("draft", key, initial=initial)
        await server.keyed("edit", key)
        assert await delete(server, f"{key} is gone", key) == expected
    assert await host.turns() == [["unclaimed is gone"]]


async def test_a_second_initial_cannot_lower_history(host, server):
    await server.keyed("original", initial=True)
    await host.turns()
    assert await server.keyed("reborn", initial=True) == "appended"
    assert await delete(server) == "noted"


async def test_the_number_of_subjects_has_no_cap_of_its_own(host, server):
    quiet = {"tags": ["chat:ambient"], "initial": True}
    outcomes = await asyncio.gather(*(server.keyed("x", f"k{n}", **quiet) for n in range(1100)))
    assert set(outcomes) == {"first"}
    assert await server.post("one more", initial=True) == "first"
    assert await server.keyed("fallback", "new", deferred=True) == "first"
    assert await delete(server, key="k0") == "retracted"
    assert await delete(server, key="unseen") == "noted"


async def test_a_retry_after_a_reconnect_gets_the_first_receipt(host, server):
    await host.hold()
    first = await server.push("once", "k", initial=True, eventId="e")
    await reconnect(server)
    assert await server.push("once", "k", initial=True, eventId="e") == first
    await host.release()
    assert await host.turns() == [["once"]]


@pytest.mark.parametrize("cut", ["reconnect", "restart"])
async def test_what_was_accepted_survives_an_interruption(host, server, cut):
    await host.hold()
    await server.keyed("untouched", "other", initial=True)
    await server.keyed("draft", initial=True)
    await (reconnect(server) if cut == "reconnect" else host.restart())
    assert await server.keyed("final") == "replaced"
    await host.release()
    assert await host.turns() == [["untouched", "final"]]


async def test_a_channel_needs_no_new_registration_after_a_reconnect(host, server):
    await reconnect(server)
    assert (await server.say("hello", "m1"))["accepted"] is True
    assert await host.turns() == [["hello"]]


async def test_a_name_pointed_elsewhere_shares_no_subjects_or_receipts(host, server):
    await host.hold()
    await server.push("from the old", "k", initial=True, eventId="e")
    await server.push("also old", "gone", initial=True)
    await host.crash()
    host.server = new = await host.new_server()
    await host.start()
    assert await new.keyed("from the new", eventId="e") == "appended"
    assert await delete(new, None, "gone") == "consumed"
    await host.release()
    assert await host.turns() == [["from the old", "also old", "from the new"]]


async def test_a_retry_after_a_restart_gets_the_first_receipt(host, server):
    first = await server.push("once", "k", initial=True, eventId="e")
    await host.restart()
    assert await server.push("once", "k", initial=True, eventId="e") == first
    await host.turns()
    assert await host.seen() == ["once"]


async def test_the_shortest_retention_still_honours_the_advertised_window(host, server):
    first = await server.push("once", "k", initial=True, eventId="e")
    await host.turns()
    await host.crash()
    host.rig.clock.set_by(HOUR_S - 300)
    await host.start(inbox={"retention": HOUR_S})
    await asyncio.sleep(PRUNE_S)
    assert await server.push("once", "k", initial=True, eventId="e") == first
    windows = [call["capabilities"]["experimental"]["mcpl"] for call in server.got("initialize")]
    assert [w["eventCoalescing"]["retryWindowMs"] for w in windows] == [HOUR_S * 1000] * 2
