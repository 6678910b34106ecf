"""An operator takes a conversation over, writes to its person, and hands it back."""

import asyncio

import pytest

from tests.support.agents import echo
from tests.support.story import code, forever, items, lane, queue, reason, say, states
from turnlane import Invalid, Policy, RetryLater
from turnlane.tools import Escalation

ATTENDED = Policy("attended", window=0)


def went(rig):
    return [(outgoing.text, outgoing.address) for outgoing in rig.delivered]


@pytest.mark.parametrize("policy", ["attended", "unattended"])
@pytest.mark.parametrize("doing", ["working", "asking", "parked", "retrying"])
async def test_the_bot_says_nothing_more_through_messages_timers_and_a_crash(
    rig, agent, policy, doing
):
    inbox = await rig.open(agent, policy)
    await say(inbox, "help", address="+1")
    attempt = await agent.next()
    if doing in ("asking", "parked"):
        attempt.do(lambda turn: turn.ask("ok", "Refund?", ["yes"]))
    elif doing == "retrying":
        await attempt.end(RetryLater(30))
    await asyncio.sleep(1)
    if doing == "parked":
        await rig.shut(inbox)
        inbox = await rig.open(agent, policy)
    rig.delivered.clear()

    status = await inbox.take_over("c", by="Sam")
    main = status.lanes["main"]
    assert (status.takeover.by, main.state, main.questions) == ("Sam", "interrupted", [])
    await say(inbox, "hello?", address="+1")
    await inbox.send("c", "now!", id="now!", mode="now", address="+1")
    await inbox.schedule("c", "nudge", "Nudge them.", after=5)
    for _ in range(2):
        await inbox.post("c", "Sam here.", id="p1", sender="Sam")
    await asyncio.sleep(1)
    await rig.crash(inbox)
    inbox = await rig.open(agent, policy)
    await rig.skip(4000)
    assert [entry.waiting_for for entry in (await lane(inbox)).queue] == ["operator"] * 3
    assert await code(inbox.resume("c")) == "not_resumable"
    assert (len(agent.attempts), went(rig)) == (1, [("Sam here.", "+1")])


async def test_the_agent_answers_only_what_the_operator_has_not(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "first")
    await (await agent.next()).stream("Let me")
    await inbox.take_over("c", by="Sam")
    await say(inbox, "second", "third", "just before")
    waiting = asyncio.ensure_future(inbox.message("c", "second", wait=60))
    post = await inbox.post("c", "Done.", sender="Sam", through="third")
    assert (post.kind, post.turn, post.sender) == ("reply", None, "Sam")
    assert ((await waiting).state, (await waiting).reply) == ("answered", "Done.")
    assert await states(inbox, "first", "third", "just before") == ["answered"] * 2 + ["queued"]
    assert await code(inbox.edit("c", "third", "changed")) == "already_read"

    assert (await inbox.hand_back("c")).attention == []
    attempt = await agent.next()
    assert attempt.texts == ["just before"]
    assert await attempt.history() == [
        *[("message", "first"), ("partial", "Let me")],
        *[("message", "second"), ("message", "third"), ("reply", "Done.")],
    ]


async def test_a_hand_back_resumes_nothing_and_a_second_changes_nothing(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    await agent.next()
    await inbox.take_over("c")
    first = await inbox.hand_back("c")
    await rig.skip(600)
    assert (await inbox.hand_back("c")).seq == first.seq
    assert (first.takeover, first.attention, len(agent.attempts)) == (None, ["interrupted"], 1)


async def test_two_operators_are_told_who_has_it(rig):
    inbox = await rig.open(echo)
    await say(inbox, "a")
    both = await asyncio.gather(*(inbox.take_over("c", by=by) for by in ("Sam", "Kim")))
    assert [status.takeover.by for status in both] == ["Sam", "Sam"]


async def test_a_timeout_outlasts_a_restart_and_its_operator_can_renew_it(rig):
    inbox = await rig.open(echo, Policy(window=0))
    await inbox.set_policy("c")
    await inbox.take_over("c", by="Sam", timeout=100)
    await say(inbox, "a")
    await inbox.take_over("c", by="Kim", timeout=5)
    await asyncio.sleep(90)
    await inbox.take_over("c", by="Sam", timeout=100)
    await rig.shut(inbox)
    inbox = await rig.open(echo, Policy(window=0))
    await asyncio.sleep(95)
    assert await reason(inbox, "a") == "operator"
    await asyncio.sleep(10)
    assert (rig.sent(), (await inbox.status("c")).takeover) == (["re: a"], None)


async def test_a_blocked_lane_admits_messages_and_holds_them_at_the_hand_back(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "pay")
    (await agent.next()).do(lambda turn: turn.step("charge", forever))
    await asyncio.sleep(1)
    assert (await inbox.take_over("c")).attention == ["blocked", "operator"]
    await say(inbox, "seen", "unseen")
    await inbox.post("c", "Checking.", through="seen")
    await inbox.hand_back("c")
    assert ((await lane(inbox)).state, await queue(inbox)) == ("blocked", [("unseen", "held")])


async def test_every_lane_of_many_is_ended_and_goes_on_afterwards(rig, agent):
    inbox = await rig.open(agent, ATTENDED, concurrency=200)
    lanes = [f"lane{number}" for number in range(120)]
    await asyncio.gather(*(say(inbox, name, lane=name) for name in lanes))
    await asyncio.gather(*(say(inbox, f"{name} next", lane=name, mode="queue") for name in lanes))
    await asyncio.sleep(1)
    await inbox.take_over("c")
    assert [attempt.cancelled for attempt in agent.attempts] == [True] * 120
    await inbox.hand_back("c")
    await asyncio.sleep(1)
    assert sorted(agent.read[120:]) == sorted([f"{name} next"] for name in lanes)


async def test_an_escalation_takes_effect_when_its_turn_ends(rig, agent):
    inbox = await rig.open(agent, ATTENDED, tools=[Escalation()])
    await say(inbox, "a person, please")
    attempt = await agent.next()
    (tool,) = attempt.turn.tools
    assert "take over" in await attempt.do(lambda _: tool.call({"reason": "They asked."}))
    await say(inbox, "hello?", mode="queue")
    await attempt.end(RetryLater(1))
    assert (await inbox.status("c")).takeover is None
    await (await agent.next()).end("Someone will write.")
    await asyncio.sleep(60)
    takeover = (await inbox.status("c")).takeover
    assert (takeover.by, takeover.reason) == (None, "They asked.")
    assert (rig.sent(), await reason(inbox, "hello?")) == (["Someone will write."], "operator")
    takeover = (await inbox.take_over("c", by="Sam")).takeover
    assert (takeover.by, takeover.reason) == ("Sam", "They asked.")


async def test_a_job_cannot_escalate_and_its_question_waits_for_the_hand_back(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "go")
    parent = await agent.next()
    job = await parent.do(lambda turn: turn.spawn("errand", "Do it."))
    await parent.end(None)
    child = await agent.next()
    with pytest.raises(Invalid, match="job"):
        await child.do(lambda turn: turn.escalate("Help."))
    assert await code(inbox.post(job.id, "Hi")) == await code(inbox.take_over(job.id)) == "invalid"
    await inbox.take_over("c")
    child.do(lambda turn: turn.ask("which", "Which one?"))
    await asyncio.sleep(5)
    assert rig.delivered == []
    await inbox.hand_back("c")
    await asyncio.sleep(5)
    assert rig.sent("question") == ["Which one?"]


async def test_a_post_is_stored_and_sent_once_for_its_id(rig):
    inbox = await rig.open(echo)
    rig.faults.lose_answer()
    await code(inbox.post("c", "Shipped.", id="p", address="+1"))
    again = await inbox.post("c", "Shipped.", id="p", address="+1")
    assert await code(inbox.post("c", "Other.", id="p")) == "id_conflict"
    await asyncio.sleep(200)
    assert (again.id, await items(inbox)) == ("p", [("reply", "Shipped.")])
    assert went(rig) == [("Shipped.", "+1")]
    await inbox.delete("c")
    assert await code(inbox.post("c", "Shipped.", id="p")) == "stale"


async def test_a_post_with_no_address_says_that_it_went_nowhere(rig):
    inbox = await rig.open(echo)
    assert (await inbox.post("c", "Anyone?")).meta == {"unsent": "no_address"}
    await inbox.take_over("c")
    await say(inbox, "Me.", meta={"phone": "+1"})
    assert (await inbox.post("c", "Hello.")).meta == {}
    await asyncio.sleep(1)
    assert [(o.text, o.reply_to.meta) for o in rig.delivered] == [("Hello.", {"phone": "+1"})]


async def test_a_wrong_post_changes_nothing(rig):
    inbox = await rig.open(None)
    await say(inbox, "a", lane="ann")
    wrong = [{"through": "a", "lane": "main"}, {"address": ""}, {"id": "/"}, {"sender": 7}]
    assert {await code(inbox.post("c", "x", **each)) for each in wrong} == {"invalid"}
    assert await code(inbox.post("c", "")) == "invalid"
    assert await code(inbox.post("c", "x", through="b")) == "not_found"
    assert await items(inbox) == []
    assert (await inbox.post("c", "x", through="a")).lane == "ann"


async def test_a_post_leaves_a_blocked_turns_reply_its_own_address(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "pay", address="+ann")
    (await agent.next()).do(lambda turn: turn.step("charge", forever))
    await asyncio.sleep(1)
    await inbox.take_over("c")
    await say(inbox, "hi", address="+bob")
    await inbox.post("c", "Hi Bob", through="hi")
    await inbox.resolve("c", (await lane(inbox)).uncertain[0].id, "done")
    await inbox.hand_back("c")
    await inbox.resume("c")
    await (await agent.next()).end("Charged.")
    await asyncio.sleep(1)
    assert went(rig) == [("Hi Bob", "+bob"), ("Charged.", "+ann")]


async def test_a_post_through_an_old_message_leaves_a_later_turn_to_be_resumed(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    for text, outcome in (("old", "ok"), ("new", RuntimeError())):
        await say(inbox, text)
        await (await agent.next()).end(outcome)
    await inbox.post("c", "About the old one", through="old")
    assert (await inbox.status("c")).attention == ["interrupted"]


@pytest.mark.parametrize("how", ["now", "stop"])
async def test_an_escalation_outlasts_a_retry_that_is_called_off(rig, agent, how):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "help")
    attempt = await agent.next()
    await attempt.do(lambda turn: turn.escalate("angry"))
    await attempt.end(RetryLater(30))
    if how == "stop":
        await inbox.stop("c")
    await inbox.send("c", "well?", id="well?", mode="now" if how == "now" else None)
    await asyncio.sleep(60)
    assert ((await inbox.status("c")).takeover.reason, len(agent.attempts)) == ("angry", 1)
    await inbox.hand_back("c")
    assert (await agent.next()).texts == ["well?"]


async def test_a_cancelled_job_needs_nobody(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "go")
    parent = await agent.next()
    job = await parent.do(lambda turn: turn.spawn("errand", "task"))
    await parent.end(None)
    await (await agent.next()).do(lambda turn: turn.spawn("part", "task"))
    await (await agent.next()).end("done")
    await asyncio.sleep(3)
    await inbox.cancel_job("c", job.id)
    await asyncio.sleep(5)
    assert (await inbox.conversations(attention="any")).items == []
