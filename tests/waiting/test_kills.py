"""Questions, timers and jobs through SIGKILL of real processes."""

import asyncio
import contextlib
import itertools

import pytest

from tests.support.program import Died, note
from tests.support.story import code, items
from turnlane import Policy

AT_ONCE = {"window": 0}


async def approves(turn):
    note("ran")
    return f"told {await turn.ask('go', 'Go on?', ['yes', 'no'], 86_400)}"


async def delegates(turn):
    """Its last reply is the conversation's id, which a job or a timer brings back."""
    if turn.text not in ("join", "spawn"):
        return turn.text
    job = await turn.spawn("job", turn.conversation)
    return (await turn.join(job)).text if turn.text == "join" else None


async def notes_deliveries(outgoing):
    note(outgoing.text)


async def asking(rig, policy):
    program = await rig.spawn(approves, policy, deliver=notes_deliveries)
    await program.call("send", "c", "a", id="a")
    await program.noted("Go on?")
    while (status := await program.call("status", "c"))["outbox"]["pending"]:
        pass
    return program, status["lanes"]["main"]["questions"]


async def each_kill(rig, agent, prepare):
    """Yields a conversation for each commit, just after which a process has been killed."""
    for count in itertools.count(1):
        conversation = f"commit {count}"
        program = await rig.spawn(agent, AT_ONCE, deliver=notes_deliveries)
        await program.die_at_commit(count, "after")
        with contextlib.suppress(Died):
            await prepare(program, conversation)
            while conversation not in program.notes:
                await program.call("status", conversation)
            await rig.kill(program)
            assert count > 2
            return
        await rig.kill(program)
        yield conversation


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_a_question_is_the_same_one_after_five_kills(rig, preset):
    policy = {"preset": preset, **AT_ONCE}
    program, questions = await asking(rig, policy)
    for kill in range(5):
        await rig.kill(program)
        program = await rig.spawn(approves, policy, deliver=notes_deliveries)
        assert (await program.call("status", "c"))["lanes"]["main"]["questions"] == questions
        if kill == 2:
            await program.call("send", "c", "b", id="b")
    behind = (await program.call("message", "c", "b"))["state"]
    assert (behind, program.notes) == (
        "held" if preset == "attended" else "queued",
        ["ran", "Go on?"],
    )
    await program.call("answer", "c", questions[0]["id"], "yes")
    assert (await program.call("message", "c", "a", wait=30))["reply"] == "told yes"


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_an_answer_that_races_a_kill_is_stored_whole_or_not_at_all(rig, moment):
    async def waits(turn):
        return await turn.ask("go", "Go on?", ["yes", "no"], 86_400)

    program, (question,) = await asking(rig, AT_ONCE)
    await program.die_at_commit(1, moment)
    with pytest.raises(Died):
        await program.call("answer", "c", question["id"], "yes")
    await rig.kill(program)
    inbox = await rig.open(waits)
    second, reply = ("ok", "no") if moment == "before" else ("stale", "yes")
    assert await code(inbox.answer("c", question["id"], "no")) == second
    assert (await inbox.message("c", "a", wait=60)).reply == reply


async def replies_after_recovery(rig, conversation):
    inbox = await rig.open(delegates, Policy(**AT_ONCE))
    await asyncio.sleep(10)
    status = await inbox.status(conversation)
    assert (status.timers, status.jobs, status.outbox.pending) == ([], [], 0)
    replies = [text for kind, text in await items(inbox, conversation) if kind == "reply"]
    await rig.shut(inbox)
    return replies


async def test_a_kill_at_each_commit_from_a_timer_to_its_reply_leaves_one_reply(rig):
    def prepare(program, conversation):
        return program.call("schedule", conversation, "tea", conversation, after=0.05)

    async for conversation in each_kill(rig, delegates, prepare):
        assert await replies_after_recovery(rig, conversation) == [conversation]


@pytest.mark.parametrize("how", ["join", "spawn"])
async def test_a_kill_at_each_commit_of_a_job_brings_its_result_once(rig, how):
    def prepare(program, conversation):
        return program.call("send", conversation, how)

    async for conversation in each_kill(rig, delegates, prepare):
        assert await replies_after_recovery(rig, conversation) == [conversation]
