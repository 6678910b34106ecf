"""A job is a conversation of its own, whose result reaches its parent exactly once."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import code, codes, forever, items, lane, queue, reason, say, states
from turnlane import Invalid, NotFound, Policy, QueueFull, Reply

AT_ONCE = Policy(window=0)


class Family:
    """A parent and its jobs' agent, each a puppet, on one inbox."""

    def __init__(self, rig):
        self.rig, self.parent, self.worker = rig, Puppet(), Puppet()

    async def open(self, policy=AT_ONCE, **options):
        self.policy = policy
        agents = {"worker": self.worker.run}
        self.inbox = await self.rig.open(self.parent, policy, agents=agents, **options)
        return self.inbox

    async def crash(self):
        await self.rig.crash(self.inbox)
        return await self.open(self.policy)

    async def start(self, policy=AT_ONCE):
        """The parent's attempt, its job, and the job's attempt."""
        await say(await self.open(policy), "a")
        attempt = await self.parent.next()
        job = await attempt.do(spawn)
        return attempt, job, await self.worker.next()

    async def jobs(self, of="c"):
        await self.rig.clock.settle()
        return [job.state for job in (await self.inbox.status(of)).jobs]

    async def unread(self):
        await self.rig.clock.settle()
        return [(each.text, each.meta["outcome"]) for each in (await lane(self.inbox)).queue]


@pytest.fixture
def family(rig):
    return Family(rig)


def spawn(turn, name="research"):
    return turn.spawn(name, "Look into it.", agent="worker")


async def spawn_and_join(turn):
    result = await turn.join(await spawn(turn))
    return result.outcome, result.text


async def test_a_job_has_its_own_transcript_and_reports_as_a_waking_event(rig, family):
    attempt, job, working = await family.start()
    inbox, (task,) = family.inbox, working.turn.messages
    assert (working.turn.conversation, task.kind, task.text) == (job.id, "event", "Look into it.")
    assert (await working.history(), await family.jobs()) == ([], ["running"])
    parents = {each.id: each.parent for each in (await inbox.conversations()).items}
    assert parents == {"c": None, job.id: "c"}
    await attempt.end("On it.")
    await working.end("Found it.")
    (event,) = (attempt := await family.parent.next()).turn.messages
    assert (event.source, event.text) == ("job", "Found it.")
    assert event.meta == {"job": "research", "outcome": "completed"}
    await attempt.end("Here it is.")
    assert (rig.sent(), await family.jobs()) == (["On it.", "Here it is."], [])
    assert await items(inbox, job.id) == [("event", "Look into it."), ("reply", "Found it.")]


async def test_with_one_slot_parents_await_their_jobs_two_deep(rig):
    async def delegates(turn):
        if (depth := len(turn.text)) == 3:
            return "leaf"
        jobs = [await turn.spawn(name, "x" * (depth + 1)) for name in "ab"]
        return f"({' '.join([(await turn.join(job)).text for job in jobs])})"

    inbox = await rig.open(delegates, AT_ONCE, concurrency=1)
    for conversation in "cde":
        await say(inbox, "x", to=conversation)
    await asyncio.sleep(60)
    assert rig.sent() == ["((leaf leaf) (leaf leaf))"] * 3


async def test_a_joining_turn_uses_no_timeout_and_messages_wait_for_it(family):
    attempt, _, working = await family.start(Policy(window=0, turn_timeout=10))
    joined = attempt.do(spawn_and_join)
    working.do(lambda turn: turn.ask("go", "Go on?", timeout=50)).add_done_callback(
        asyncio.Future.exception
    )
    await say(family.inbox, "b")
    await asyncio.sleep(55)
    assert ((await lane(family.inbox)).state, await reason(family.inbox, "b")) == (
        "joining",
        "turn",
    )
    await working.end("Found it.")
    assert (await joined, await attempt.fold()) == (("completed", "Found it."), ["b"])


@pytest.mark.parametrize("was_read", [False, True])
async def test_a_job_that_ends_before_its_join_is_heard_of_once(family, was_read):
    attempt, _, working = await family.start()
    await working.end("Found it.")
    assert await family.unread() == [("Found it.", "completed")]
    if was_read:
        assert await attempt.fold() == ["Found it."]
    assert await attempt.do(spawn_and_join) == ("completed", "Found it.")
    await attempt.end()
    await asyncio.sleep(60)
    assert (len(family.parent.attempts), len(family.worker.attempts)) == (1, 1)


async def test_a_parked_join_goes_on_when_the_job_ends(family):
    attempt, _, _ = await family.start()
    attempt.do(spawn_and_join)
    await family.rig.clock.settle()
    inbox = await family.crash()
    working = await family.worker.next()
    assert ((await lane(inbox)).state, len(family.parent.attempts)) == ("joining", 1)
    await working.end("Found it.")
    attempt = await family.parent.next()
    assert (attempt.texts, await attempt.do(spawn_and_join)) == (["a"], ("completed", "Found it."))
    assert (await family.unread(), len(family.worker.attempts)) == ([], 2)


async def test_under_hold_a_person_resumes_the_job_and_then_its_parent_from_the_parent(family):
    attempt, _, _ = await family.start("attended")
    attempt.do(spawn_and_join)
    await family.rig.clock.settle()
    inbox = await family.crash()
    assert (await family.jobs(), (await lane(inbox)).state) == (["interrupted"], "joining")
    await inbox.resume("c")
    await (await family.worker.next()).end("Found it.")
    await asyncio.sleep(60)
    assert ((await lane(inbox)).state, len(family.parent.attempts)) == ("interrupted", 1)
    await inbox.resume("c")
    assert await (await family.parent.next()).do(spawn_and_join) == ("completed", "Found it.")
    assert await family.unread() == []


async def test_a_result_waits_in_a_paused_lane(family):
    attempt, _, working = await family.start("attended")
    await attempt.end()
    await say(family.inbox, "b")
    await family.parent.next()
    await family.inbox.stop("c")
    assert await family.jobs() == ["running"]
    await working.end("Found it.")
    await asyncio.sleep(60)
    assert await family.unread() == [("Found it.", "completed")]
    await family.inbox.release("c")
    assert (await family.parent.next()).texts == ["Found it."]


async def test_the_parent_hears_of_a_job_that_fails_for_good(rig, family):
    attempt, _, working = await family.start(Policy(window=0, max_attempts=1))
    joined = attempt.do(spawn_and_join)
    await working.end(ValueError("a secret"))
    assert (await joined, rig.delivered) == (("failed", ""), [])


async def test_a_job_goes_on_while_feedback_or_its_own_jobs_are_to_come(family):
    attempt, _, working = await family.start()
    await working.end(Reply("First.", feedback="Go on."))
    working = await family.worker.next()
    await working.do(spawn)
    inner = await family.worker.next()
    await working.end("Second.")
    assert await family.jobs() == ["idle"]
    await inner.end("Inner.")
    working = await family.worker.next()
    assert (working.texts, await family.unread()) == (["Inner."], [])
    await working.end(None)
    assert await attempt.do(spawn_and_join) == ("completed", "Second.")


@pytest.mark.parametrize("depth", [1, 2])
async def test_a_jobs_question_reaches_the_person_and_is_answered_on_the_root(rig, family, depth):
    attempt, job, working = await family.start()
    if depth == 2:
        job, working = await working.do(spawn), await family.worker.next()
    await attempt.end(None)
    answer = working.do(lambda turn: turn.ask("go", "Refund?", ["yes", "no"], data={"n": 5}))
    await rig.clock.settle()
    shown = await lane(inbox := family.inbox)
    (question,) = shown.questions
    assert (shown.state, question.job, question.data) == ("idle", job.id, {"n": 5})
    assert [(each.conversation, each.question) for each in rig.delivered] == [("c", question)]
    await say(inbox, "b", to="stranger")
    assert await code(inbox.answer("stranger", question.id, "yes")) == "not_found"
    assert (await inbox.answer("c", question.id, "yes", by="ann")).id == "c"
    assert await answer == "yes"
    await rig.clock.settle()
    assert (await lane(inbox)).questions == []
    assert (await lane(inbox, of=job.id)).turn.questions[0].by == "ann"


async def test_a_blocked_job_is_shown_resolved_and_resumed_from_its_parent(family):
    def charge(turn):
        return turn.step("charge", forever, if_uncertain="block")

    attempt, job, working = await family.start()
    await attempt.end()
    working.do(charge)
    await family.rig.clock.settle()
    inbox = await family.crash()
    assert await family.jobs() == ["blocked"]
    (step,) = (await lane(inbox, of=job.id)).uncertain
    await inbox.resolve("c", step.id, "done", result="receipt")
    assert await family.jobs() == ["interrupted"]
    await inbox.resume("c")
    assert await (await family.worker.next()).do(charge) == "receipt"


@pytest.mark.parametrize("how", ["cancel_job", "stop", "delete"])
async def test_cancelling_stopping_or_deleting_a_job_ends_it_and_its_own(family, how):
    attempt, job, working = await family.start()
    await working.do(spawn)
    inner, joined, inbox = await family.worker.next(), attempt.do(spawn_and_join), family.inbox
    if how == "cancel_job":
        assert (await inbox.cancel_job("c", job.id)).jobs == []
    else:
        await getattr(inbox, how)(job.id)
    assert await joined == ("cancelled", "")
    await asyncio.sleep(60)
    assert (working.cancelled, inner.cancelled, len(family.worker.attempts)) == (True, True, 2)


async def test_stop_cancels_the_stopped_turns_jobs_quietly_and_no_others(family):
    attempt, _, earlier = await family.start()
    await attempt.end()
    await say(inbox := family.inbox, "b")
    await (await family.parent.next()).do(lambda turn: spawn(turn, "second"))
    working = await family.worker.next()
    await inbox.stop("c", queue="keep")
    await asyncio.sleep(60)
    assert (working.cancelled, earlier.cancelled, len(family.parent.attempts)) == (True, False, 2)
    assert await family.unread() == [("The job was cancelled.", "cancelled")]


async def test_send_now_passes_a_joining_turn_and_the_result_still_comes(family):
    attempt, _, working = await family.start()
    attempt.do(spawn_and_join)
    await say(family.inbox, "b", mode="now")
    await (await family.parent.next()).end()
    await working.end("Found it.")
    assert (await family.parent.next()).texts == ["Found it."]


async def test_delete_erases_the_jobs_and_nothing_comes_back(family, rows):
    _, _, working = await family.start()
    await working.do(spawn)
    inner = await family.worker.next()
    await family.inbox.delete("c")
    assert (await family.inbox.conversations()).items == []
    await say(family.inbox, "afresh")
    await asyncio.sleep(60)
    assert (working.cancelled, inner.cancelled) == (True, True)
    assert (await items(family.inbox), await queue(family.inbox)) == ([("message", "afresh")], [])
    assert [rows.count(table) for table in ("jobs", "outbox", "entries")] == [0, 0, 1]


async def test_a_job_that_is_cancelled_as_it_is_spawned_never_finishes(rig):
    async def spawns_and_is_stopped(turn):
        if turn.text == "a":
            await turn.spawn("job", "work")
            await turn.inbox.stop("c")
        await asyncio.sleep(1)
        finished.append(turn.text)

    finished, inbox = [], await rig.open(spawns_and_is_stopped, AT_ONCE)
    await say(inbox, "a")
    await asyncio.sleep(60)
    assert (finished, (await inbox.status("c")).jobs) == ([], [])


async def test_jobs_are_bounded_and_a_refusal_stores_nothing(family):
    attempt, _, working = await family.start()
    with pytest.raises(Invalid, match="nobody"):
        await attempt.do(lambda turn: turn.spawn("x", "Task.", agent="nobody"))
    with pytest.raises(Invalid, match="needs text"):
        await attempt.do(lambda turn: turn.spawn("x", ""))
    with pytest.raises(NotFound):
        await attempt.do(lambda turn: turn.join("elsewhere"))
    assert await code(family.inbox.cancel_job("c", "elsewhere")) == "not_found"
    with pytest.raises(Invalid, match="job cannot have a timer"):
        await working.do(lambda turn: turn.schedule("t", "T.", after=1))
    for _ in range(2):
        await working.do(spawn)
        working = await family.worker.next()
    with pytest.raises(Invalid, match="3 deep"):
        await working.do(spawn)
    for number in range(31):
        await attempt.do(lambda turn, number=number: spawn(turn, str(number)))
    with pytest.raises(QueueFull, match="32 open jobs"):
        await attempt.do(lambda turn: spawn(turn, "one more"))
    assert len(await family.jobs()) == 32
    assert len((await family.inbox.conversations()).items) == 35


async def test_a_conversation_with_the_longest_id_can_have_jobs(rig):
    async def delegates(turn):
        if turn.text == "inner":
            return await turn.ask("go", "Go on?")
        return (await turn.join(await turn.spawn("job", "inner"))).text

    inbox, longest = await rig.open(delegates, AT_ONCE), "é" * 128
    await say(inbox, "a", to=longest)
    await rig.clock.settle()
    await inbox.answer(longest, (await lane(inbox, of=longest)).questions[0].id, "yes")
    assert (await inbox.message(longest, "a", wait=1)).reply == "yes"
    await inbox.delete(longest)
    assert (await inbox.conversations()).items == []


async def test_a_lane_waits_until_a_worker_has_its_agent(rig):
    await rig.shut(await rig.open(agents={"billing": echo}))
    inbox = await rig.open(own := Puppet(echo), AT_ONCE)
    with pytest.raises(Invalid, match="biling"):
        await inbox.set_policy("c", agent="biling")
    assert (await inbox.set_policy("c", agent="billing")).policy.agent == "billing"
    await say(inbox, "a")
    await say(inbox, "b", to="other")
    await asyncio.sleep(60)
    assert (await reason(inbox, "a"), own.read) == ("slot", [["b"]])
    await rig.shut(inbox)
    inbox = await rig.open(None, AT_ONCE, agents={"billing": echo})
    await say(inbox, "c", to="other")
    await asyncio.sleep(60)
    assert await states(inbox, "a") + await states(inbox, "c", of="other") == ["answered", "queued"]


async def test_a_job_that_has_ended_runs_nothing_and_takes_nothing(family):
    _, job, working = await family.start(Policy(window=0, max_attempts=1))
    inbox = family.inbox
    assert await code(inbox.send(job.id, "aside", lane="side")) == "invalid"
    await inbox.push(job.id, "ci", "e1", "Unread.")
    await inbox.send(job.id, "queued", id="m")
    await working.end(ValueError())
    await inbox.release(job.id)
    await inbox.send_now(job.id, "m")
    await asyncio.sleep(60)
    assert (await family.unread(), len(family.worker.attempts)) == (
        [("The job has failed.", "failed")],
        1,
    )
    late = (inbox.send(job.id, "late"), inbox.push(job.id, "ci", "e2", "Late."))
    assert await codes(*late) == ["stale"] * 2
    await inbox.delete(job.id)
    assert await code(inbox.send(job.id, "erased")) == "stale"


async def test_a_join_from_another_lane_gets_the_result_alone_with_its_files(family):
    attempt, job, working = await family.start()
    await attempt.end()
    await say(family.inbox, "b", lane="side")
    joined = (await family.parent.next()).do(lambda turn: turn.join(job.id))
    await family.rig.clock.settle()
    await working.end(Reply(attachments=[{"media_type": "text/plain", "data": b"report"}]))
    (file,) = (await joined).attachments
    await asyncio.sleep(60)
    assert (await file.read(), len(family.parent.attempts)) == (b"report", 2)


async def test_a_jobs_held_message_shows_as_a_pause_that_resume_ends(family):
    attempt, job, _ = await family.start("attended")
    await attempt.end()
    await family.inbox.send(job.id, "And this.")
    inbox = await family.crash()
    await inbox.resume("c", lane=job.id)
    await (await family.worker.next()).end()
    assert await family.jobs() == ["paused"]
    await inbox.resume("c")
    assert (await family.worker.next()).texts == ["And this."]


async def test_under_hold_a_job_that_had_not_started_starts_after_a_restart(family):
    await say(await family.open("attended", concurrency=1), "a")
    await (await family.parent.next()).do(spawn)
    assert await family.jobs() == ["waiting"]
    await family.crash()
    assert (await family.worker.next()).texts == ["Look into it."]


@pytest.mark.parametrize("how", ["stop", "cancel_job"])
async def test_a_job_that_is_cancelled_while_no_worker_runs_never_runs_again(rig, family, how):
    attempt, job, working = await family.start()
    attempt.do(spawn_and_join)
    working.do(lambda turn: turn.ask("go", "Refund?"))
    await rig.clock.settle()
    await rig.shut(family.inbox)
    inbox = await rig.open(None, AT_ONCE)
    (question,) = (await lane(inbox)).questions
    await (inbox.stop("c") if how == "stop" else inbox.cancel_job("c", job.id))
    assert await code(inbox.answer("c", question.id, "yes")) == "stale"
    await rig.shut(inbox)
    await family.open()
    assert (await family.jobs(), len(family.worker.attempts)) == ([], 1)


@pytest.mark.parametrize("table", ["jobs", "questions"])
async def test_stop_works_although_a_row_of_what_it_waits_for_is_unreadable(family, rows, table):
    attempt, _, _ = await family.start()
    attempt.do(lambda turn: turn.ask("go", "Go on?"))
    await family.rig.clock.settle()
    rows.garble(table, "conversation = 'c'")
    await family.inbox.stop("c")
    assert attempt.cancelled


async def test_the_parent_hears_when_a_job_that_cannot_be_read_is_deleted(family, rows):
    attempt, job, _ = await family.start()
    joined = attempt.do(spawn_and_join)
    await family.rig.clock.settle()
    rows.garble("conversations", f"id = '{job.id}'")
    await family.inbox.delete(job.id)
    assert await asyncio.wait_for(joined, 60) == ("cancelled", "")
