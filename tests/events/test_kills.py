"""Events across SIGKILL of a real process."""

import asyncio

import pytest

from tests.events.source import Source
from tests.support.program import Died, note

AT_ONCE = {"window": 0}
LATER = {"window": 3600, "max_wait": 3600}


async def reader(turn):
    note(f"read {turn.text}")


async def hang(key, notices, dropped):
    note("rendering")
    await asyncio.Event().wait()


async def render(key, notices, dropped):
    return "rendered" if key == "full" else None


async def restarted(rig) -> Source:
    source = Source(rig)
    await source.open()
    return source


async def test_a_subject_that_was_never_read_leaves_no_trace_across_kills(rig):
    steps = [
        (("push", "c", "s", "e1", "draft"), {"key": "k", "initial": True}, "first"),
        (("push", "c", "s", "e2", "edit"), {"key": "k", "deferred": True}, "replaced"),
        (("retract", "c", "s", "e3", "k", "deleted"), {}, "retracted"),
    ]
    for arguments, keywords, outcome in steps:
        program = await rig.spawn(reader, LATER)
        assert (await program.call(*arguments, **keywords))["outcome"] == outcome
        await rig.kill(program)
    source = await restarted(rig)
    assert await source.turns() == []
    assert (await source.seen(), await source.unread(), source.renders) == ([], [], [])


async def test_a_read_is_remembered_across_a_kill(rig):
    program = await rig.spawn(reader, AT_ONCE)
    await program.call("push", "c", "s", "e0", "original", key="k", initial=True)
    await program.noted("read original")
    await rig.kill(program)
    source = await restarted(rig)
    assert await source.retract() == "noted"
    await source.turns()
    assert await source.seen() == ["original", "deleted"]


async def test_a_kill_right_after_an_acceptance_loses_nothing_and_repeats_nothing(rig):
    plain = (("push", "c", "s", "a", "plain"), {"key": "a", "initial": True})
    deferred = (("push", "c", "s", "b", "fallback"), {"key": "b", "deferred": True})
    for arguments, keywords in (plain, deferred):
        program = await rig.spawn(None)
        await program.die_at_commit(1, "after")
        with pytest.raises(Died):
            await program.call(*arguments, **keywords)
        await rig.kill(program)
    source = await restarted(rig)
    assert await source.push("plain", "a", id="a", initial=True) == "first"
    assert await source.defer(key="b", id="b") == "first"
    render = await source.next_render()
    await render.answer("rendered")
    assert len(render.notices) == 1
    assert await source.turns() == [["plain", "rendered"]]


async def test_a_render_that_a_kill_cut_is_not_asked_again(rig):
    program = await rig.spawn(reader, AT_ONCE, renderers={"s": hang})
    await program.call("push", "c", "s", "e", "fallback", key="k", deferred=True)
    await program.noted("rendering")
    await rig.kill(program)
    source = await restarted(rig)
    await source.turns()
    assert (await source.seen(), source.renders) == (["fallback"], [])


async def test_a_stored_render_never_becomes_its_fallback(rig):
    program = await rig.spawn(reader, LATER, renderers={"s": render})
    for key in ("empty", "full"):
        await program.call("push", "c", "s", key, "fallback", key=key, deferred=True)
    await program.call("set_policy", "c", window=0)
    await program.noted("read rendered")
    await rig.kill(program)
    source = await restarted(rig)
    await source.turns()
    assert (await source.seen(), await source.unread(), source.renders) == (["rendered"], [], [])


async def test_an_edit_keeps_the_originals_identity_across_a_kill(rig):
    program = await rig.spawn(None)
    meta = {"message_id": "m7", "thread_id": "t9"}
    await program.call("push", "c", "s", "e0", "draft", key="k", sender="Noor", meta=meta)
    await rig.kill(program)
    source = await restarted(rig)
    await source.push("edit", id="e1")
    await source.turns()
    edit = source.agent.attempts[-1].turn.messages[-1]
    assert (edit.text, edit.sender) == ("edit", "Noor")
    assert edit.meta == {"message_id": "m7", "thread_id": "t9", "event": "e1", "key": "k"}
