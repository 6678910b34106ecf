"""RFC-006's vectors for deferred events. docs/mcpl-vectors.md gives the labels."""

import asyncio

import pytest

from tests.mcpl.host import on_sqlite, refusal
from tests.mcpl.server import STAMP, Refused, blocks

pytestmark = on_sqlite

#: A cancelled render ends with its result, or with none by its deadline.
either_ending = pytest.mark.parametrize("late", ["late result", None], ids=["result", "timeout"])


async def notice(server, id, **more):
    return await server.keyed(f"fallback {id}", deferred=True, eventId=id, **more)


async def end(render, late):
    if late:
        await render.answer(late)


async def test_three_notices_make_one_render(host, server):
    server.render_with("the change")
    assert [await notice(server, id) for id in "abc"] == ["first", "replaced", "replaced"]
    assert await host.turns() == [["the change"]]
    assert len(server.got("push/render")) == 1


async def test_notices_come_back_in_order_and_their_data_stays_hidden(host, server):
    data = [{"secret": "é\u0000", "big": 2**70, "half": 0.5}, [False, None], "secret"]
    for id, value in zip("abc", data, strict=True):
        await notice(server, id, data=value)
    await notice(server, "d")
    render = await server.next_render()
    notices = [{"eventId": id, "timestamp": STAMP} for id in "abcd"]
    notices[:3] = [sent | {"data": value} for sent, value in zip(notices, data, strict=False)]
    assert render.params == {
        "featureSet": "docs",
        "key": "k",
        "eventId": "d",
        "notices": notices,
        "dropped": 0,
    }
    assert "secret" not in repr(await host.inbox.status("c"))
    await render.answer("the change")
    assert await host.turns() == [["the change"]]
    assert "secret" not in repr(await host.inbox.transcript("c"))


async def test_the_newest_notices_are_kept_and_the_rest_counted(host, server):
    server.handlers["push/render"] = lambda params: {
        "content": blocks(f"{len(params['notices'])} changes, and {params['dropped']} before")
    }
    await asyncio.gather(*(notice(server, f"n{n}", data=n) for n in range(100)))
    assert await host.turns() == [["64 changes, and 36 before"]]
    assert [kept["data"] for kept in server.got("push/render")[0]["notices"]] == [*range(36, 100)]


async def test_what_was_rendered_is_history(host, server):
    server.render_with("the change")
    await notice(server, "a")
    await host.turns()
    await host.inbox.send("c", "and now?")
    assert await host.turns() == [["and now?"]]
    assert await host.seen() == ["the change"]
    assert len(server.got("push/render")) == 1


async def test_a_notice_after_a_read_opens_a_new_batch(host, server):
    for id in "ab":
        server.render_with(f"change {id}")
        assert await notice(server, id) == "first"
        assert await host.turns() == [[f"change {id}"]]


async def test_an_empty_render_adds_nothing_and_calls_no_agent(host, server):
    server.render_with(None)
    await notice(server, "a")
    assert await host.turns() == []
    assert (await host.seen(), await host.unread()) == ([], [])
    assert len(server.got("push/render")) == 1


async def test_a_render_that_times_out_gives_its_fallback_at_the_deadline(host, server):
    await notice(server, "a")
    await server.next_render()
    assert await host.turns(4.9) == []
    assert await host.turns(0.2) == [["fallback a"]]


async def test_a_render_that_fails_gives_its_fallback_at_once(host, server):
    await notice(server, "a")
    (await server.next_render()).result.set_exception(Refused(-32000))
    assert await host.turns(0.1) == [["fallback a"]]


async def test_a_server_that_goes_in_mid_render_leaves_its_fallback_at_once(host, server):
    await notice(server, "a")
    await server.next_render()
    await server.drop()
    assert await host.turns(0.1) == [["fallback a"]]
    await server.greeted()
    assert await host.turns() == []
    assert len(server.got("push/render")) == 1


async def test_a_server_that_went_before_the_render_leaves_its_fallback(host, server):
    await notice(server, "a")
    await server.stop()
    assert await host.turns(6.6) == [["fallback a"]]


async def test_a_notice_in_mid_render_is_rendered_for_the_next_turn(host, server):
    await notice(server, "a")
    render = await server.next_render()
    assert await notice(server, "b") == "first"
    await render.answer("change a")
    second = await server.next_render()
    await second.answer("change b")
    assert (render.notices, second.notices) == (["a"], ["b"])
    assert await host.turns() == [["change a"], ["change b"]]


async def test_a_late_result_cannot_displace_an_unread_fallback(host, server):
    await notice(server, "a")
    render = await server.next_render()
    await host.inbox.stop("c")
    await host.turns()
    await render.answer("too late")
    assert await host.unread() == ["fallback a"]
    await host.inbox.send("c", "go on")
    assert await host.turns() == [["fallback a", "go on"]]


@either_ending
@pytest.mark.parametrize("kept", [["channels.incoming"], ["pushEvents"]], ids=["set", "channel"])
async def test_a_grant_revoked_in_mid_render_drops_the_batch(host, server, kept, late):
    await notice(server, "a", channelId="lobby")
    render = await server.next_render()
    await host.door.set_grant(["channels.register", *kept])
    await end(render, late)
    assert await host.turns() == []
    assert (await host.seen(), await host.unread()) == ([], [])
    assert ("event.dropped", "a") in await host.log()


async def test_a_batch_that_lost_its_grant_is_never_rendered(host, server):
    await notice(server, "a")
    await host.door.set_grant([])
    assert await host.turns() == []
    assert (server.got("push/render"), await host.unread()) == ([], [])


@pytest.mark.parametrize("cancelled", [False, True])
async def test_inference_is_refused_with_its_own_code_during_a_render(host, server, cancelled):
    def infer():
        return refusal(server.request("inference/request", {"featureSet": "docs", "messages": []}))

    assert (await infer()).data == {"capability": "inferenceRequest"}
    await notice(server, "a")
    render = await server.next_render()
    if cancelled:
        await server.push(None, "k", retract=True)
    assert (await infer()).code == -32600
    await render.answer("the change")
    assert (await infer()).code == -32002


@either_ending
async def test_a_retraction_in_mid_render_leaves_nothing(host, server, late):
    await notice(server, "a", initial=True)
    render = await server.next_render()
    assert await server.keyed("It is gone.", retract=True) == "retracted"
    await end(render, late)
    assert await host.turns() == []
    assert await host.unread() == []


@either_ending
async def test_a_plain_event_in_mid_render_is_all_that_is_read(host, server, late):
    await notice(server, "a")
    render = await server.next_render()
    assert await server.keyed("the whole text") == "replaced"
    await end(render, late)
    assert await host.turns() == [["the whole text"]]


async def test_a_rendered_event_can_be_retracted_until_it_is_read(host, server):
    await notice(server, "a", initial=True)
    await server.push("fallback", "slow", deferred=True)
    renders = [await server.next_render(), await server.next_render()]
    quick, slow = sorted(renders, key=lambda render: render.params["key"])
    await quick.answer("rendered and unread")
    assert "rendered and unread" in await host.unread()
    assert await server.keyed("It is gone.", retract=True) == "retracted"
    await slow.answer("the other")
    assert await host.turns() == [["the other"]]


async def test_retracting_a_rendered_event_that_was_read_is_noted(host, server):
    server.render_with("the change")
    await notice(server, "a", initial=True)
    await host.turns()
    assert await server.keyed("It is gone.", retract=True) == "noted"
    await host.turns()
    assert await host.seen() == ["the change", "It is gone."]


async def test_a_retraction_removes_the_frozen_batch_and_the_next(host, server):
    await notice(server, "a", initial=True)
    render = await server.next_render()
    assert await notice(server, "b") == "first"
    assert await server.keyed("It is gone.", retract=True) == "retracted"
    await render.answer("late result")
    assert await host.turns() == []
    assert len(server.got("push/render")) == 1


@either_ending
async def test_a_plain_event_removes_the_frozen_batch_and_the_next(host, server, late):
    await notice(server, "a")
    render = await server.next_render()
    await notice(server, "b")
    assert await server.keyed("the whole text") == "replaced"
    await end(render, late)
    assert await host.turns() == [["the whole text"]]
    assert len(server.got("push/render")) == 1


async def test_a_notice_displaces_an_unread_plain_event(host, server):
    server.render_with("the change")
    await server.keyed("the whole text", initial=True)
    assert await notice(server, "a") == "replaced"
    assert await host.turns() == [["the change"]]


@either_ending
async def test_a_notice_after_a_cancelled_render_is_rendered_alone(host, server, late):
    await notice(server, "a")
    cancelled = await server.next_render()
    await notice(server, "b")
    await host.hold()
    await server.keyed("the whole text")
    assert await notice(server, "c") == "replaced"
    await end(cancelled, late)
    await host.turns()
    await host.release()
    render = await server.next_render()
    await render.answer("change c")
    assert render.notices == ["c"]
    assert await host.turns() == [["change c"]]
