"""Deferred events and `renderers`, through the library."""

import asyncio
import itertools

import pytest

from turnlane import NotFound


async def test_a_renderer_gets_the_notices_and_its_text_is_what_is_read(source):
    await source.defer(id="a", data={"line": 1})
    await source.defer(id="b")
    render = await source.next_render()
    assert (render.key, render.dropped) == ("k", 0)
    assert [(n["eventId"], n["data"]) for n in render.notices] == [("a", {"line": 1}), ("b", None)]
    assert (await source.lane()).queue[0].waiting_for == "render"
    await render.answer("line 1 changed")
    assert await source.turns() == [["line 1 changed"]]


async def test_a_source_with_no_renderer_gives_its_fallback_with_no_wait(source):
    await source.inbox.push("c", "other", "e", "fallback", key="k", deferred=True)
    assert await source.turns(1.6) == [["fallback"]]


@pytest.mark.parametrize(
    "result", [RuntimeError("broken"), 7, "x" * (2**20 + 1), "\ud800"], ids=type
)
async def test_a_renderer_that_fails_or_returns_junk_gives_the_fallback_at_once(source, result):
    await source.defer()
    render = await source.next_render()
    failed = isinstance(result, Exception)
    (render.result.set_exception if failed else render.result.set_result)(result)
    assert await source.turns(0.1) == [["fallback"]]


@pytest.mark.parametrize("nothing", [None, ""])
async def test_an_empty_render_calls_no_agent_but_holds_up_no_message(source, nothing):
    await source.defer()
    await (await source.next_render()).answer(nothing)
    assert await source.turns() == []
    await source.defer()
    await source.inbox.send("c", "hi")
    await (await source.next_render()).answer(nothing)
    assert await source.turns(0.1) == [["hi"]]


async def test_batches_render_side_by_side_and_keep_their_places(source):
    for key in "ab":
        await source.defer(key=key)
    await source.inbox.send("c", "hi")
    renders = {(render := await source.next_render()).key: render for _ in "ab"}
    assert render.key in "ab"
    await renders["b"].answer("second")
    await renders["a"].answer("first")
    assert await source.turns(0.1) == [["first", "second", "hi"]]


async def test_a_quiet_batch_in_main_is_rendered_once_for_whichever_lane_starts(source):
    await source.defer(wake=False)
    assert (await source.turns(), source.renders) == ([], [])
    await asyncio.gather(*(source.inbox.send("c", "hi", lane=lane) for lane in ("ana", "ben")))
    await (await source.next_render()).answer("the change")
    assert sorted(await source.turns()) == [["hi"], ["the change", "hi"]]
    assert len(source.renders) == 1


async def test_a_checkpoint_or_a_later_attempt_renders_nothing(source):
    source.agent.script = None
    await source.inbox.send("c", "hi")
    attempt = await source.agent.next()
    await source.defer()
    await source.inbox.send("c", "more")
    assert await attempt.fold() == ["more"]
    await attempt.end(RuntimeError("again"))
    again = await source.agent.next()
    assert (again.texts, source.renders) == (["hi", "more"], [])
    await again.end()
    await (await source.next_render()).answer("the change")
    assert (await source.agent.next()).texts == ["the change"]


async def test_a_stream_of_notices_starves_no_turn(source):
    async def flood():
        for n in itertools.count():
            await source.defer(key=f"k{n % 2}")
            await asyncio.sleep(0.3)

    flooding = asyncio.create_task(flood())
    await source.inbox.send("c", "hi")
    turns = await source.turns(10.5)
    flooding.cancel()
    assert "hi" in turns[0]


async def test_a_lane_that_was_stopped_in_mid_render_keeps_the_result_unread(source):
    await source.defer(initial=True)
    render = await source.next_render()
    await source.inbox.stop("c")
    await render.answer("the change")
    assert await source.turns() == []
    assert await source.unread() == ["the change"]
    assert await source.push("the whole text") == "replaced"
    assert await source.retract() == "retracted"
    assert await source.unread() == []


async def test_a_rendered_change_is_not_lost_to_the_next_notice(source):
    await source.defer(initial=True)
    render = await source.next_render()
    await source.inbox.stop("c")
    await render.answer("first change")
    await source.defer()
    await source.inbox.send("c", "go on")
    await (await source.next_render()).answer("second change")
    assert await source.turns() == [["first change", "second change", "go on"]]


async def test_a_retraction_removes_every_unread_render_of_its_subject(source):
    await source.defer(initial=True)
    render = await source.next_render()
    await source.inbox.stop("c")
    await source.defer()
    await render.answer("first change")
    assert await source.retract() == "retracted"
    assert await source.unread() == []


async def test_a_conversation_deleted_in_mid_render_stays_deleted(source):
    await source.defer()
    render = await source.next_render()
    await source.inbox.delete("c")
    await render.answer("the change")
    assert await source.turns() == []
    with pytest.raises(NotFound):
        await source.inbox.status("c")


@pytest.mark.parametrize("commit", range(4))
@pytest.mark.parametrize("follow_up", ["retract", "push"])
async def test_a_follow_up_wins_at_each_commit_from_freezing_to_reading(source, commit, follow_up):
    async def render():
        await (await source.next_render()).answer("rendered")

    await source.defer(initial=True)
    gate = source.rig.faults.stall_commit(skip=commit)
    rendering = asyncio.create_task(render())
    await gate.reached.wait()
    landing = asyncio.create_task(getattr(source, follow_up)("follow-up"))
    await asyncio.sleep(1e-3)
    gate.opened.set()
    outcome = await landing
    await source.turns()
    rendering.cancel()
    read_first = ["rendered", "follow-up"]
    expected = {"retracted": [], "replaced": ["follow-up"], "noted": read_first}
    assert await source.seen() == (expected | {"appended": read_first})[outcome]
    assert commit > 0 or outcome in ("retracted", "replaced")


@pytest.mark.parametrize("fault", ["fail_commit", "lose_answer"])
async def test_a_failed_commit_to_freeze_needs_no_other_traffic(source, fault):
    await source.defer()
    getattr(source.rig.faults, fault)()
    assert await source.turns() == [["fallback"]]
    assert len(source.renders) <= 1


async def test_a_result_is_kept_until_it_is_stored(source):
    await source.defer()
    render = await source.next_render()
    source.rig.faults.fail_commit()
    await render.answer("the change")
    assert await source.turns() == [["the change"]]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_failing_commits_back_off_to_the_cap_and_success_resets_that(source):
    faults = source.rig.faults
    await source.defer()
    faults.full = True
    assert (await source.turns(200), source.renders) == ([], [])
    waits = [round(b - a) for a, b in itertools.pairwise(faults.failures)]
    assert waits[:8] == [1, 2, 4, 8, 16, 32, 60, 60]
    faults.heal()
    await (await source.next_render()).answer("the change")
    assert await source.turns() == [["the change"]]
    await source.defer()
    faults.fail_commit()
    await asyncio.sleep(1.5 + 1.3)
    assert len(source.renders) == 2
