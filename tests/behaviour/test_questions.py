"""Questions that a turn puts to the person."""

import asyncio

import pytest

from tests.support.story import about, code, codes, lane, now, reason, say
from turnlane import NoAnswer, Policy


def approval(turn, text="Deploy?", options=("yes", "no"), **more):
    return turn.ask("deploy", text, options and list(options), **more)


async def asked(inbox, attempt, **question):
    """The future of the answer, and the open question."""
    answer = attempt.do(lambda turn: approval(turn, **question))
    await asyncio.sleep(0.001)
    (open_question,) = (await lane(inbox)).questions
    return answer, open_question


async def test_a_question_is_shown_and_sent_and_its_answer_passes_the_queue(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a", "yes")
    answer, question = await asked(inbox, await agent.next())
    assert (question.text, question.options) == ("Deploy?", ["yes", "no"])
    assert ((await lane(inbox)).state, await reason(inbox, "yes")) == ("asking", "person")
    assert [(each.kind, each.question) for each in rig.delivered] == [("question", question)]
    assert (await inbox.conversations(state="asking")).items[0].id == "c"

    answered = (await inbox.answer("c", question.id, "no")).lanes["main"]
    assert (await answer, answered.state, answered.questions) == ("no", "running", [])


async def test_only_an_option_answers_and_only_once(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    answer, question = await asked(inbox, await agent.next())
    assert await code(inbox.answer("c", question.id, "perhaps")) == "invalid"
    both = await codes(inbox.answer("c", question.id, "yes"), inbox.answer("c", question.id, "no"))
    assert (both, await answer) == (["ok", "stale"], "yes")


async def test_any_text_answers_a_question_with_no_options(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    answer, question = await asked(inbox, await agent.next(), options=None)
    await inbox.answer("c", question.id, "after\x00 lunch")
    assert await answer == "after\x00 lunch"


async def test_an_asking_attempt_frees_its_slot_and_goes_on_at_once(rig, agent):
    inbox = await rig.open(agent, "attended", concurrency=1)
    await say(inbox, "a")
    answer, question = await asked(inbox, await agent.next())
    await say(inbox, "b", to="other")
    assert (await agent.next()).texts == ["b"]
    pressed = now()
    await inbox.answer("c", question.id, "yes")
    assert (await answer, now() - pressed) == ("yes", about(0))


async def test_asking_stops_the_turns_timeout_and_the_answer_restarts_it(rig, agent):
    inbox = await rig.open(agent, Policy("attended", turn_timeout=10))
    await say(inbox, "a")
    attempt = await agent.next()
    await asyncio.sleep(4)
    _, question = await asked(inbox, attempt, timeout=60)
    await asyncio.sleep(30)
    await inbox.answer("c", question.id, "yes")
    await asyncio.sleep(5.9)
    assert not attempt.cancelled
    await asyncio.sleep(0.2)
    assert attempt.cancelled


@pytest.mark.parametrize(("timeout", "waited"), [(3, 3), (None, 10)])
async def test_an_unanswered_question_raises_at_its_timeout(rig, agent, timeout, waited):
    inbox = await rig.open(agent, Policy("attended", turn_timeout=10))
    await say(inbox, "a")
    attempt = await agent.next()
    answer, question = await asked(inbox, attempt, timeout=timeout)
    with pytest.raises(NoAnswer):
        await answer
    assert (now() - attempt.started, (await lane(inbox)).state) == (about(waited), "running")
    assert await code(inbox.answer("c", question.id, "yes")) == "stale"


async def test_an_answer_to_a_closed_question_never_answers_its_successor(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    _, old = await asked(inbox, await agent.next())
    assert (await inbox.stop("c")).lanes["main"].questions == []
    await say(inbox, "b")
    answer, new = await asked(inbox, await agent.next())
    assert await code(inbox.answer("c", old.id, "yes")) == "stale"
    assert (new.id != old.id, answer.done()) == (True, False)


async def test_an_answer_is_reused_only_by_the_same_turn_for_the_same_question(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    _, question = await asked(inbox, await agent.next())
    await inbox.answer("c", question.id, "yes")
    await rig.crash(inbox)

    inbox = await rig.open(agent)
    attempt = await agent.next()
    assert await attempt.do(approval) == "yes"
    for changed in ({"text": "Deploy to production?"}, {"options": ["yes", "later"]}):
        await attempt.end(ValueError())
        attempt = await agent.next()
        answer, question = await asked(inbox, attempt, **changed)
        assert not answer.done()
        await inbox.answer("c", question.id, "yes")
        await answer
    await attempt.end()
    await say(inbox, "b")
    answer, _ = await asked(inbox, await agent.next())
    assert not answer.done()


async def test_a_question_that_the_agent_abandons_is_closed(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    attempt = await agent.next()
    with pytest.raises(TimeoutError):
        await attempt.do(lambda turn: asyncio.wait_for(approval(turn), 2))
    await rig.clock.settle()
    assert ((await lane(inbox)).state, (await lane(inbox)).questions) == ("running", [])
