"""Steps: run once, remembered, and never repeated on a guess."""

import asyncio
import contextlib

import pytest

from tests.support.agents import Puppet
from tests.support.story import code, codes, forever, lane, queue, reason, say, states
from turnlane import NotDone, Policy, Reply, RetryLater, TurnlaneError, Uncertain


class Provider:
    """A side effect that counts its runs, and finishes as the test says."""

    def __init__(self, **options):
        self.runs = 0
        self.outcomes = asyncio.Queue()
        self.options = options

    async def charge(self):
        self.runs += 1
        outcome = await self.outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def step(self, turn):
        return turn.step("charge", self.charge, input={"eur": 5}, **self.options)

    async def agent(self, turn):
        if turn.text == "start":
            return Reply("working", feedback="go on")
        return f"got {await self.step(turn)}" if turn.text in ("go on", "pay") else "plain"

    async def finish(self, outcome):
        self.outcomes.put_nowait(outcome)
        await asyncio.sleep(0.001)


async def in_flight(rig, provider):
    """An automatic turn is inside the step, and a follow-up is queued."""
    inbox = await rig.open(provider.agent, "attended")
    await say(inbox, "start")
    await rig.clock.settle()
    await say(inbox, "follow-up")
    return inbox


async def blocked(rig, provider):
    inbox = await in_flight(rig, provider)
    await inbox.stop("c")
    return inbox, (await lane(inbox)).uncertain[0].id


async def test_a_later_attempt_gets_a_finished_steps_result_without_running_it(rig, agent):
    provider = Provider()
    await provider.finish({"receipt": (1, None)})
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    result = await first.do(provider.step)
    await first.end(ValueError())
    assert await (await agent.next()).do(provider.step) == result == {"receipt": [1, None]}
    assert provider.runs == 1


async def test_step_names_belong_to_one_turn(rig):
    provider = Provider()
    inbox = await rig.open(provider.agent, "attended")
    for n in (1, 2):
        await provider.finish(n)
        assert (await inbox.wait(await inbox.send("c", "pay"), timeout=9)).reply == f"got {n}"


async def test_a_finished_name_used_twice_or_with_another_input_is_an_error(rig, agent):
    provider = Provider()
    await provider.finish(None)
    inbox = await rig.open(agent)
    await say(inbox, "a")
    first = await agent.next()
    await first.do(provider.step)
    with pytest.raises(TurnlaneError, match="charge"):
        await first.do(provider.step)
    await first.end(ValueError())
    second = await agent.next()
    with pytest.raises(TurnlaneError, match="input"):
        await second.do(lambda turn: turn.step("charge", provider.charge, input={"eur": 6}))
    assert provider.runs == 1


async def test_one_name_started_twice_at_once_runs_once(rig, agent):
    provider = Provider()
    await provider.finish(1), await provider.finish(2)
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    outcomes = await attempt.do(lambda turn: codes(provider.step(turn), provider.step(turn)))
    assert (outcomes.count("ok"), provider.runs) == (1, 1)


async def test_a_step_in_flight_is_healthy_and_the_follow_up_starts_once_after_it(rig):
    provider = Provider()
    inbox = await in_flight(rig, provider)
    await asyncio.sleep(30)
    healthy = await lane(inbox)
    assert (healthy.state, healthy.uncertain, healthy.queued) == ("running", [], 1)
    await provider.finish("paid")
    assert (provider.runs, rig.sent()) == (1, ["working", "got paid", "plain"])


@pytest.mark.parametrize("cut", ["error", "stop", "keep", "send now", "shutdown"])
async def test_a_step_whose_attempt_is_cut_blocks_the_lane(rig, cut):
    provider = Provider()
    inbox = await in_flight(rig, provider)
    if cut == "error":
        await provider.finish(ConnectionError())
    elif cut == "send now":
        await inbox.send_now("c", "follow-up")
    elif cut == "shutdown":
        await rig.shut(inbox)
        inbox = await rig.open(provider.agent, "attended")
    else:
        await inbox.stop("c", queue="keep" if cut == "keep" else "hold")
    await asyncio.sleep(30)
    stuck = await lane(inbox)
    assert (stuck.state, stuck.paused, provider.runs) == ("blocked", True, 1)
    assert [(step.name, step.input) for step in stuck.uncertain] == [("charge", {"eur": 5})]
    assert await queue(inbox) == [("follow-up", "held")]
    assert await reason(inbox, "follow-up") == "resolution"


async def test_a_blocked_lane_refuses_to_run_and_still_takes_edits_and_events(rig):
    inbox, _ = await blocked(rig, Provider())
    await inbox.set_policy("c", preset="unattended")
    refused = await codes(
        say(inbox, "new"), inbox.resume("c"), inbox.release("c"), inbox.send_now("c", "follow-up")
    )
    assert refused == ["recovery_required"] * 4
    assert (await inbox.send("c", "follow-up", id="follow-up")).duplicate
    await inbox.edit("c", "follow-up", text="edited")
    await inbox.withdraw("c", "follow-up")
    await inbox.push("c", "editor", "e", "saved")
    await asyncio.sleep(10)
    assert ((await lane(inbox)).state, await queue(inbox)) == ("blocked", [("saved", "queued")])


async def test_a_healthy_step_of_the_same_name_in_another_lane_unblocks_nothing(rig):
    provider = Provider()
    inbox, _ = await blocked(rig, provider)
    await say(inbox, "pay", lane="other")
    await rig.clock.settle()
    assert (provider.runs, (await lane(inbox, "other")).state) == (2, "running")
    assert await codes(say(inbox, "x"), say(inbox, "y", lane="other")) == [
        "recovery_required",
        "ok",
    ]


@pytest.mark.parametrize(
    ("outcome", "result", "reply", "runs"),
    [("done", "by hand", "got by hand", 1), ("not_done", None, "got again", 2)],
)
async def test_resolving_starts_nothing_and_resume_goes_on(rig, outcome, result, reply, runs):
    provider = Provider()
    inbox, step = await blocked(rig, provider)
    await provider.finish("again")
    await inbox.resolve("c", step, outcome, result=result)
    await asyncio.sleep(10)
    assert ((await lane(inbox)).state, provider.runs) == ("interrupted", 1)
    assert await code(inbox.resolve("c", step, "unknown")) == "stale"
    await inbox.resume("c")
    await asyncio.sleep(10)
    assert (rig.sent()[-1], provider.runs) == (reply, runs)
    assert await states(inbox, "follow-up") == ["held"]


async def test_a_step_resolved_as_unknown_fails_the_turn_and_frees_the_lane(rig):
    provider = Provider()
    inbox, step = await blocked(rig, provider)
    assert (await inbox.resolve("c", step, "unknown")).lanes["main"].turn.state == "failed"
    assert await code(inbox.resume("c")) == "not_resumable"
    assert (await inbox.wait(await inbox.send("c", "new"), timeout=9)).reply == "plain"
    assert (provider.runs, len(rig.sent("notice"))) == (1, 1)
    assert await states(inbox, "follow-up") == ["held"]


async def test_a_step_in_flight_cannot_be_resolved(rig):
    provider = Provider()
    inbox, step = await blocked(rig, provider)
    await inbox.resolve("c", step, "not_done")
    await inbox.resume("c")
    await rig.clock.settle()
    assert await code(inbox.resolve("c", step, "done", result="a second click")) == "stale"


async def test_a_lane_stays_blocked_until_every_uncertain_step_is_resolved(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    (await agent.next()).do(lambda turn: asyncio.gather(*(turn.step(n, forever) for n in "xy")))
    await rig.clock.settle()
    first, second = (await inbox.stop("c")).lanes["main"].uncertain
    assert (await inbox.resolve("c", first.id, "done")).lanes["main"].state == "blocked"
    assert (await inbox.resolve("c", second.id, "done")).lanes["main"].state == "interrupted"


@pytest.mark.parametrize("error", [NotDone(), RetryLater(1)], ids=type)
async def test_a_step_that_says_it_had_no_effect_may_run_again(rig, error):
    provider = Provider(if_uncertain="block")
    await provider.finish(error), await provider.finish("paid")
    inbox = await rig.open(provider.agent)
    assert (await inbox.wait(await inbox.send("c", "pay"), timeout=30)).reply == "got paid"


async def test_a_step_that_raised_is_not_run_again_in_the_same_attempt(rig, agent):
    provider = Provider()
    await provider.finish(ConnectionError()), await provider.finish("twice")
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    with pytest.raises(ConnectionError):
        await attempt.do(provider.step)
    with pytest.raises((Uncertain, TurnlaneError)):
        await attempt.do(provider.step)
    assert provider.runs == 1


async def test_a_turn_that_completes_leaves_no_step_uncertain(rig, agent):
    provider = Provider()
    await provider.finish(ConnectionError())
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    attempt = await agent.next()
    with pytest.raises(ConnectionError):
        await attempt.do(provider.step)
    await attempt.end("the provider is down")
    assert ((await lane(inbox)).state, (await lane(inbox)).uncertain) == ("idle", [])


async def test_under_retry_an_uncaught_uncertainty_fails_the_turn_at_once(rig):
    provider = Provider()
    await provider.finish(ConnectionError())
    agent = Puppet(provider.agent)
    inbox = await rig.open(agent)
    await inbox.wait(await inbox.send("c", "pay"), timeout=90)
    await asyncio.sleep(30)
    assert ((await lane(inbox)).turn.state, len(agent.attempts), provider.runs) == ("failed", 2, 1)
    assert len(rig.sent("notice")) == 1


async def test_a_block_step_blocks_under_retry_too(rig):
    provider = Provider(if_uncertain="block")
    await provider.finish(ConnectionError())
    inbox = await rig.open(provider.agent, Policy(drain="one"))
    await say(inbox, "pay", "behind")
    await asyncio.sleep(30)
    stuck = await lane(inbox)
    assert (stuck.state, stuck.held) == ("blocked", 1)
    await inbox.resolve("c", stuck.uncertain[0].id, "not_done")
    await asyncio.sleep(70)
    assert provider.runs == 1


async def test_a_result_that_is_not_json_leaves_the_step_uncertain(rig):
    provider = Provider()
    await provider.finish(object())
    inbox = await rig.open(provider.agent, "attended")
    await inbox.wait(await inbox.send("c", "pay"), timeout=9)
    assert (await lane(inbox)).state == "blocked"


@pytest.mark.parametrize(("seconds", "resolved"), [(2, False), (9, False), (9, True)])
async def test_a_late_result_is_stored_unless_a_person_has_resolved_the_step(
    rig, seconds, resolved
):
    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await forever()
        pause = asyncio.ensure_future(asyncio.sleep(seconds))
        while not pause.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.shield(pause)
        return "late"

    async def agent(turn):
        return await turn.step("charge", stubborn)

    inbox = await rig.open(agent, "attended", grace=5)
    await say(inbox, "a")
    await rig.clock.settle()
    stopped = (await inbox.stop("c")).lanes["main"]
    assert stopped.state == ("interrupted" if seconds < 5 else "blocked")
    if resolved:
        await inbox.resolve("c", stopped.uncertain[0].id, "done", result="by hand")
    await asyncio.sleep(10)
    await inbox.resume("c")
    assert (await inbox.message("c", "a", wait=9)).reply == ("by hand" if resolved else "late")
