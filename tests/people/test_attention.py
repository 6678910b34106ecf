"""Whatever needs a person can be found, and has a control that clears it."""

import asyncio

import pytest

from tests.support.agents import echo
from tests.support.story import code, forever, held, items, lane, say, updates
from turnlane import Policy, RetryLater, Undeliverable

ATTENDED = Policy("attended", window=0)


async def needs(inbox):
    """The reasons, once the status, the list and the metrics agree on them."""
    await asyncio.sleep(1)
    reasons = (await inbox.status("c")).attention
    listed = (await inbox.conversations(attention="any")).items
    assert [each.attention for each in listed if each.id == "c"] == [reasons] * bool(reasons)
    counts = (await inbox.measure()).backlog.attention
    for why, count in counts.items():
        found = [each.id for each in (await inbox.conversations(attention=why)).items]
        assert (len(found), "c" in found) == (count, why in reasons)
    return reasons


async def test_a_question_and_an_uncertain_step(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "go")
    attempt = await agent.next()
    attempt.do(lambda turn: turn.ask("ok", "Sure?"))
    assert await needs(inbox) == ["question"]
    await inbox.answer("c", (await lane(inbox)).questions[0].id, "yes")
    attempt.do(lambda turn: turn.step("charge", forever))
    assert await needs(inbox) == []
    (step,) = (await inbox.stop("c")).lanes["main"].uncertain
    assert (await needs(inbox), await code(inbox.dismiss("c"))) == (
        ["blocked"],
        "recovery_required",
    )
    await inbox.resolve("c", step.id, "done")
    assert await needs(inbox) == ["interrupted"]


async def test_a_dismissed_turn_cannot_be_resumed_and_held_messages_alone_are_idle(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await held(inbox, agent, "a")
    await say(inbox, "x", to="other")
    await inbox.dismiss("c")
    assert (await needs(inbox), (await lane(inbox)).state) == ([], "idle")
    assert await code(inbox.resume("c")) == "not_resumable"
    assert [each.id for each in (await inbox.conversations(held=True)).items] == ["c"]
    assert (await inbox.conversations(held=True, state="running")).items == []
    await inbox.release("c")
    await asyncio.sleep(1)
    assert await items(inbox) == [("message", "cut"), ("partial", ""), ("message", "a")]


async def test_a_failed_turn_keeps_its_error_until_it_is_dismissed(rig, agent):
    inbox = await rig.open(agent, Policy(window=0, max_attempts=1))
    for outcome in (RuntimeError("on fire"), "Fine."):
        await inbox.send("c", "hello", lane="ann")
        await (await agent.next()).end(outcome)
    assert await needs(inbox) == ["failed"]
    assert "on fire" in (await lane(inbox, "ann")).failed.error
    await inbox.dismiss("c", lane="ann")
    assert (await needs(inbox), (await lane(inbox, "ann")).failed) == ([], None)


async def test_events_in_a_paused_lane(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await held(inbox, agent)
    await inbox.dismiss("c")
    await inbox.push("c", "shop", "1", "quiet", wake=False)
    assert await needs(inbox) == []
    await inbox.push("c", "shop", "2", "shipped")
    assert await needs(inbox) == ["paused"]
    await inbox.release("c")
    assert ((await agent.next()).texts, await needs(inbox)) == (["quiet", "shipped"], [])


async def test_a_stalled_job_shows_under_its_parent(rig, agent):
    inbox = await rig.open(agent, ATTENDED)
    await say(inbox, "go")
    parent = await agent.next()
    job = await parent.do(lambda turn: turn.spawn("errand", "Do it."))
    await parent.end(None)
    await (await agent.next()).end(RuntimeError())
    assert await needs(inbox) == ["interrupted"]
    assert await code(inbox.dismiss(job.id)) == "invalid"
    await inbox.resume("c")
    (await agent.next()).do(lambda turn: turn.ask("which", "Which?"))
    assert await needs(inbox) == ["question"]
    await inbox.cancel_job("c", job.id)
    assert await needs(inbox) == []


@pytest.mark.parametrize("fault", [KeyError("chat"), RetryLater(86_400)], ids=repr)
async def test_a_reply_that_keeps_failing_shows_after_five_minutes_and_can_be_dropped(rig, fault):
    sent = []

    async def deliver(outgoing):
        if outgoing.text == "re: bad":
            raise fault
        sent.append(outgoing.text)

    inbox = await rig.open(echo, Policy(window=0), deliver=deliver)
    for text in ("bad", "unwanted", "good"):
        await inbox.wait(await inbox.send("c", text))
    await asyncio.sleep(295)
    assert await needs(inbox) == []
    await asyncio.sleep(5)
    assert (await needs(inbox), sent) == (["undelivered"], [])
    first = await inbox.outbox("c", limit=2)
    (last,) = (await inbox.outbox("c", after=first.next)).items
    assert [row.state for row in [*first.items, last]] == ["stuck", "pending", "pending"]
    assert type(fault).__name__ in first.items[0].error
    for row in reversed(first.items):
        await inbox.drop_outgoing("c", row.id)
    assert (await needs(inbox), sent) == ([], ["re: good"])
    assert await code(inbox.drop_outgoing("c", last.id)) == "not_found"
    assert (await inbox.status("c")).outbox.pending == 0


async def test_a_refused_reply_outlasts_the_retention_and_is_retried_under_its_id(rig):
    tries = []

    async def deliver(outgoing):
        tries.append((outgoing.id, outgoing.attempt))
        if len(tries) == 1:
            raise Undeliverable("No such chat.")

    inbox = await rig.open(echo, deliver=deliver, retention=3600)
    await say(inbox, "a")
    await rig.skip(3 * 3600)
    (row,) = (await inbox.outbox("c")).items
    assert (await needs(inbox), row.state, row.text) == (["undelivered"], "failed", "re: a")
    await inbox.retry_outgoing("c", row.id)
    assert (await needs(inbox), tries) == ([], [(row.id, 1), (row.id, 2)])
    assert (await inbox.status("c")).outbox.failed == 0


async def test_a_long_wait_for_a_retry_is_kept_and_a_person_can_cut_it_short(rig):
    tries = []

    async def deliver(outgoing):
        tries.append(outgoing.id)
        if len(tries) < 3:
            raise RetryLater(200)

    inbox = await rig.open(echo, Policy(window=0), deliver=deliver)
    await say(inbox, "a")
    for seconds, count in [(190, 1), (20, 2)]:
        await asyncio.sleep(seconds)
        assert len(tries) == count
    await inbox.retry_outgoing("c", tries[0])
    assert (await needs(inbox), len(tries)) == ([], 3)


async def test_retry_later_is_told_apart_from_an_error(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    shown = []
    for outcome in (RetryLater(5), RuntimeError()):
        await (await agent.next()).end(outcome)
        shown.append((await lane(inbox)).turn.put_off)
    retries = [update.outcome for update in await updates(inbox) if update.type == "turn.retrying"]
    assert (shown, retries) == ([True, False], ["put_off", None])
