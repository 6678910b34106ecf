"""Stop, Resume, Reset and Delete."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import (
    about,
    code,
    codes,
    forever,
    held,
    items,
    lane,
    now,
    queue,
    say,
    states,
)
from turnlane import RetryLater


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_stop_ends_the_attempt_holds_the_queue_and_pauses(rig, agent, preset):
    inbox = await rig.open(agent, preset)
    await say(inbox, "a")
    attempt = await agent.next()
    await attempt.stream("So far")
    await say(inbox, "b")
    stopped = (await inbox.stop("c")).lanes["main"]
    assert attempt.cancelled
    assert (stopped.state, stopped.paused, stopped.held) == ("interrupted", True, 1)
    assert (stopped.turn.cause, stopped.turn.partial) == ("stop", "So far")
    await asyncio.sleep(70)
    assert (agent.read, await states(inbox, "a", "b")) == ([["a"]], ["unanswered", "held"])


async def test_stop_returns_when_the_attempt_has_ended(rig):
    async def tidy(turn):
        try:
            await forever()
        finally:
            await asyncio.sleep(2)

    inbox = await rig.open(tidy, "attended")
    await say(inbox, "a")
    await rig.clock.settle()
    pressed, stops = now(), asyncio.gather(inbox.stop("c"), inbox.stop("c"))
    await asyncio.sleep(1)
    assert (await lane(inbox)).state == "running"
    assert [status.lanes["main"].state for status in await stops] == ["interrupted"] * 2
    assert now() - pressed == about(2)


async def test_stop_with_keep_lets_the_queue_go_on(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "b")
    await agent.next()
    assert not (await inbox.stop("c", queue="keep")).lanes["main"].paused
    assert (await agent.next()).texts == ["b"]


async def test_stop_with_discard_withdraws_queued_and_held_messages_but_no_event(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "old")
    await say(inbox, "running", "new")
    await agent.next()
    await inbox.push("c", "editor", "e", "saved", wake=False)
    await inbox.stop("c", queue="discard")
    assert await states(inbox, "old", "new") == ["withdrawn", "withdrawn"]
    assert await queue(inbox) == [("saved", "queued")]


async def test_stop_ends_a_pending_retry(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).end(ValueError())
    stopped = (await inbox.stop("c")).lanes["main"]
    await asyncio.sleep(70)
    assert (stopped.state, stopped.turn.cause, agent.read) == ("interrupted", "stop", [["a"]])


async def test_stop_during_the_window_holds_the_message(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    stopped = (await inbox.stop("c")).lanes["main"]
    await asyncio.sleep(10)
    assert (stopped.state, stopped.paused, stopped.held, agent.read) == ("idle", True, 1, [])


async def test_stop_with_nothing_running_or_waiting_pauses_nothing(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "a"))
    assert not (await inbox.stop("c")).lanes["main"].paused


async def test_stop_touches_only_its_lane(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await say(inbox, "b", lane="other")
    await rig.clock.settle()
    lanes = (await inbox.stop("c", lane="other")).lanes
    assert (lanes["main"].state, lanes["other"].state) == ("running", "interrupted")


async def test_a_late_stop_for_an_ended_turn_lets_the_next_one_go_on(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "b", "c")
    first = await agent.next()
    await first.end()
    second = await agent.next()
    before = await inbox.status("c")
    assert await inbox.stop("c", turn=first.turn.id) == before
    assert not second.cancelled
    await inbox.stop("c", turn=second.turn.id)
    assert second.cancelled


async def test_a_stop_for_an_ended_turn_still_ends_the_events_turn_that_followed(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    first = await agent.next()
    await inbox.push("c", "editor", "e", "saved")
    await first.end()
    second = await agent.next()
    await inbox.stop("c", turn=first.turn.id)
    assert second.cancelled


@pytest.mark.parametrize("action", ["send", "resume", "release", "send_now"])
async def test_events_start_nothing_in_a_paused_lane_until_a_person_acts(rig, agent, action):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent, "a")
    await inbox.push("c", "editor", "e", "saved")
    await asyncio.sleep(10)
    assert (agent.read, (await lane(inbox)).queue[1].waiting_for) == ([["cut"]], "person")
    agent.script = echo
    await getattr(inbox, action)("c", *{"send": ["new"], "send_now": ["a"]}.get(action, []))
    await asyncio.sleep(10)
    after = await lane(inbox)
    assert (after.paused, after.events) == (False, 0)


async def test_resume_runs_the_same_turn_with_what_it_had_read_and_nothing_else(rig, agent):
    inbox = await rig.open(agent)
    await held(inbox, agent, "a", "gone", "b")
    await inbox.withdraw("c", "gone")
    await inbox.push("c", "editor", "e", "saved", wake=False)
    await inbox.resume("c")
    assert await states(inbox, "cut") == ["read"]
    again = await agent.next()
    assert (again.turn.id, again.turn.attempt) == (agent.attempts[0].turn.id, 2)
    assert (again.texts, await again.fold(), await again.history()) == (["cut"], [], [])
    await again.end()
    await asyncio.sleep(10)
    assert await states(inbox, "cut", "a", "b") == ["answered", "held", "held"]


async def test_of_two_resumes_one_works(rig, agent):
    inbox = await rig.open(agent, "attended")
    await held(inbox, agent)
    assert sorted(await codes(inbox.resume("c"), inbox.resume("c"))) == ["not_resumable", "ok"]
    await (await agent.next()).end()
    assert await code(inbox.resume("c")) == "not_resumable"
    assert len(agent.attempts) == 2


async def test_resume_is_refused_while_a_ready_message_waits(rig, agent):
    inbox = await rig.open(agent)
    await held(inbox, agent)
    await say(inbox, "new")
    assert ((await lane(inbox)).state, await code(inbox.resume("c"))) == (
        "waiting",
        "not_resumable",
    )
    await inbox.withdraw("c", "new")
    assert ((await lane(inbox)).state, await code(inbox.resume("c"))) == ("interrupted", "ok")


async def test_reset_starts_the_history_afresh_and_erases_nothing(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "old")
    await (await agent.next()).end("old reply")
    await inbox.reset("c")
    await say(inbox, "new", "newer")
    attempt = await agent.next()
    assert await attempt.history() == []
    await attempt.end("new reply")
    assert await (await agent.next()).history() == [("message", "new"), ("reply", "new reply")]
    kinds = [kind for kind, _ in await items(inbox)]
    assert kinds == ["message", "reply", "reset", "message", "reply", "message"]


async def test_delete_ends_the_attempts_and_the_outbox_rows(rig, agent):
    tries = []

    async def down(outgoing):
        tries.append(outgoing.text)
        raise RetryLater(5)

    inbox = await rig.open(agent, "attended", deliver=down, concurrency=1)
    await say(inbox, "a", "b", "c")
    await (await agent.next()).end("undelivered")
    running = await agent.next()
    await inbox.delete("c")
    await asyncio.sleep(70)
    assert (running.cancelled, tries, len(agent.attempts)) == (True, ["undelivered"], 2)
    gone = await codes(inbox.status("c"), inbox.transcript("c"), inbox.message("c", "a"))
    assert (gone, (await inbox.conversations()).items) == (["not_found"] * 3, [])
    await say(inbox, "the slot is free", to="other")
    assert (await agent.next()).turn.conversation == "other"


async def test_a_deleted_conversation_keeps_its_ids_and_seq_and_nothing_else(rig):
    agent = Puppet(echo)
    inbox = await rig.open(agent)
    file = {"media_type": "text/plain", "data": b"secret"}
    old = await inbox.wait(await inbox.send("c", "secret", id="m", attachments=[file]))
    seq = (await inbox.status("c")).seq
    await inbox.delete("c")
    assert await code(inbox.send("c", "secret", id="m", attachments=[file])) == "stale"
    assert await code(inbox.status("c")) == "not_found"

    await inbox.wait(await inbox.send("c", "new"))
    assert await items(inbox) == [("message", "new"), ("reply", "re: new")]
    assert len((await inbox.turns("c")).items) == 1
    assert (await inbox.status("c")).seq > seq
    assert await code(inbox.send("c", "secret", id="m", attachments=[file])) == "stale"
    assert await code(inbox.edit("c", "m", text="back")) in ("stale", "not_found")
    assert await code(old.attachments[0].read()) == "not_found"


async def test_an_attempt_of_a_deleted_conversation_cannot_write_into_its_next_life(rig):
    async def stubborn(turn):
        if turn.text == "new":
            await asyncio.sleep(4)
            return "new reply"
        try:
            await forever()
        except asyncio.CancelledError:
            await asyncio.sleep(2)
        return "ghost"

    inbox = await rig.open(stubborn, "attended")
    await say(inbox, "old")
    await rig.clock.settle()
    await inbox.delete("c")
    await inbox.wait(await inbox.send("c", "new"), timeout=30)
    assert await items(inbox) == [("message", "new"), ("reply", "new reply")]


async def test_delete_ends_a_wait(rig, agent):
    inbox = await rig.open(agent)
    waiting = asyncio.ensure_future(code(inbox.wait(await inbox.send("c", "a"), timeout=60)))
    await agent.next()
    await inbox.delete("c")
    assert await asyncio.wait_for(waiting, 2) in ("not_found", "stale")
