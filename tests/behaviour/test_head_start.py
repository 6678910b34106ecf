"""With `head_start`, the agent works while the window is open, and nobody can tell but by speed."""

import asyncio
from contextlib import suppress

import pytest

from tests.support.story import lane, now, say, updates
from turnlane import Policy, Stale

EARLY = Policy("unattended", head_start=True)


class Model:
    """An agent whose one request takes `seconds`, and which then charges in a step."""

    def __init__(self, seconds=2.0):
        self.seconds, self.requests, self.charges = seconds, [], []

    async def __call__(self, turn):
        async def request():
            self.requests.append(turn.text)
            await turn.stream(f"re: {turn.text}")
            await asyncio.sleep(self.seconds)
            return f"re: {turn.text}"

        async def charge():
            self.charges.append(now())

        await turn.history()
        await turn.fold()
        reply = await turn.step("model", request, if_uncertain="rerun")
        await turn.step("charge", charge)
        return reply


@pytest.mark.parametrize(("policy", "seconds"), [(EARLY, 2.0), ("unattended", 3.5)])
async def test_a_lone_message_does_not_pay_the_window(rig, policy, seconds):
    inbox, began = await rig.open(Model(), policy), now()
    assert (await inbox.wait(await inbox.send("c", "hi"))).reply == "re: hi"
    assert now() - began == pytest.approx(seconds, abs=0.01)


@pytest.mark.parametrize(
    ("count", "requests", "seconds"), [(2, 2, 2.4), (3, 3, 2.8), (4, 4, 4.7), (6, 4, 5.5)]
)
async def test_a_burst_gets_one_answer_and_shows_nothing_else(rig, count, requests, seconds):
    model, texts = Model(), [str(number) for number in range(count)]
    inbox, began = await rig.open(model, Policy(head_start=True, max_attempts=1)), now()
    watcher = await inbox.updates("c")

    async def watch():
        return [update async for update in watcher]

    watching = asyncio.create_task(watch())
    for text in texts:
        last = await inbox.send("c", text)
        await asyncio.sleep(0.4)
    whole = "re: " + "\n\n".join(texts)
    assert (await inbox.wait(last)).reply == whole
    assert now() - began == pytest.approx(seconds, abs=0.01)
    assert (len(model.requests), len(model.charges)) == (requests, 1)
    await inbox.shutdown()
    seen = await watching
    assert [update.text for update in seen if update.type == "turn.delta"] == [whole]
    assert not {"turn.ending", "turn.interrupted", "turn.retrying"} & {each.type for each in seen}
    assert [item.kind for item in (await inbox.transcript("c")).items] == ["message"] * count + [
        "reply"
    ]


@pytest.mark.parametrize("act", ["reply", "raise", "notify", "emit", "ask", "step", "schedule"])
async def test_all_else_waits_for_the_window(rig, act):
    async def agent(turn):
        calls = {
            "notify": lambda: turn.notify("n"),
            "emit": lambda: turn.emit("e"),
            "ask": lambda: turn.ask("q", "?"),
            "step": lambda: turn.step("s", lambda: asyncio.sleep(0, ran.append(now()))),
            "schedule": lambda: turn.schedule("t", "x", after=9),
        }
        await turn.stream("early")
        if act == "raise":
            raise RuntimeError
        return None if act == "reply" else await calls[act]() and None

    ran, inbox = [], await rig.open(agent, EARLY)
    await say(inbox, "hi")
    await asyncio.sleep(0.01)
    seq = (await inbox.status("c")).seq
    await asyncio.sleep(1.4)
    assert ((await inbox.status("c")).seq, (await lane(inbox)).turn.partial, ran) == (seq, "", [])
    await asyncio.sleep(0.2)
    assert (await inbox.status("c")).seq > seq


async def test_after_a_restart_of_the_attempt_the_turn_still_folds(rig, agent):
    inbox = await rig.open(agent, EARLY)
    await say(inbox, "a")
    first = await agent.next()
    await say(inbox, "b")
    second = await agent.next()
    await asyncio.sleep(2)
    await say(inbox, "c")
    assert (first.cancelled, second.texts, await second.fold()) == (True, ["a", "b"], ["c"])


async def test_a_sender_who_never_pauses_is_answered_from_max_wait(rig):
    model = Model(0)
    inbox, began = await rig.open(model, EARLY), now()
    while not model.charges:
        await inbox.send("c", "more")
        await asyncio.sleep(0.5)
    assert model.charges[0] - began == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("messages", [1, 2, 4])
@pytest.mark.parametrize("how", ["stop", "now", "crash", "delete"])
async def test_an_attempt_that_is_cut_in_its_window_leaves_no_text(rig, how, messages):
    inbox = await rig.open(model := Model(), EARLY)
    for number in range(messages):
        await say(inbox, str(number))
        await asyncio.sleep(0.1)
    if how == "crash":
        await rig.crash(inbox)
        inbox = await rig.open(model, EARLY)
    elif how == "now":
        await inbox.send("c", "now", mode="now")
    else:
        await getattr(inbox, how)("c")
        await inbox.send("c", "after")
    await asyncio.sleep(30)
    transcript = (await inbox.transcript("c")).items
    assert not any(item.text for item in transcript if item.kind == "partial")
    assert ((await lane(inbox)).state, (await lane(inbox)).queued) == ("idle", 0)
    assert len(model.charges) == len(rig.sent()) >= 1


async def test_a_message_that_another_worker_admits_restarts_it(rig, db):
    inbox = await rig.open(Model(), EARLY)
    other = await rig.open(None) if "://" in db else inbox
    await inbox.send("c", "a")
    await asyncio.sleep(1.499)
    assert (await other.wait(await other.send("c", "b"))).reply == "re: a\n\nb"


@pytest.mark.parametrize("messages", [1, 2, 4])
async def test_under_hold_nothing_runs_by_itself_after_a_crash(rig, messages):
    policy = Policy("unattended", head_start=True, recovery="hold")
    inbox = await rig.open(Model(), policy)
    for number in range(messages):
        await say(inbox, str(number))
        await asyncio.sleep(0.1)
    await rig.crash(inbox)
    inbox = await rig.open(model := Model(), policy)
    await asyncio.sleep(30)
    assert ((await lane(inbox)).state, model.requests) == ("interrupted", [])


@pytest.mark.parametrize("asks", ["before", "inside", "in a task"])
@pytest.mark.parametrize(("texts", "paid"), [(["buy"], 1), (["buy", "no, cancel"], 0)])
async def test_a_step_with_an_idempotency_key_waits_for_the_window(rig, asks, texts, paid):
    async def agent(turn):
        async def pay():
            payments.append(key or turn.key("pay"))

        async def pay_in_a_task():
            async with asyncio.TaskGroup() as group:
                group.create_task(pay())

        key = turn.key("pay") if asks == "before" else None
        if "cancel" not in turn.text:
            step = pay_in_a_task if asks == "in a task" else pay
            await turn.step("pay", step, if_uncertain="rerun")
        return "ok"

    payments, inbox = [], await rig.open(agent, EARLY)
    for text in texts:
        await inbox.send("c", text)
        await asyncio.sleep(0.5)
    await asyncio.sleep(5)
    assert (len(payments), rig.sent()) == (paid, ["ok"])


async def test_the_window_does_not_use_up_the_turns_timeout(rig):
    policy = Policy("unattended", head_start=True, turn_timeout=1, max_attempts=1)
    inbox = await rig.open(Model(0.5), policy)
    assert (await inbox.wait(await inbox.send("c", "hi"))).reply == "re: hi"


async def test_activity_as_the_window_closes_does_not_displace_what_waited_for_it(rig):
    async def agent(turn):
        async with asyncio.TaskGroup() as group:
            group.create_task(turn.emit("early"))
            await asyncio.sleep(1.5)
            for _ in range(50):
                group.create_task(turn.emit("late"))
                await asyncio.sleep(0)

    inbox = await rig.open(agent, EARLY)
    await inbox.wait(await inbox.send("c", "hi"))
    shown = [update.name for update in await updates(inbox) if update.type == "turn.activity"]
    assert sorted(shown) == ["early"] + ["late"] * 50


async def test_a_message_after_a_reset_does_not_join_the_turn_from_before(rig):
    inbox = await rig.open(Model(), Policy(head_start=True, when_busy="queue"))
    await say(inbox, "old")
    await asyncio.sleep(0.1)
    await inbox.reset("c")
    assert (await inbox.wait(await inbox.send("c", "new"))).reply == "re: new"


@pytest.mark.parametrize("how", ["stop", "send"])
@pytest.mark.parametrize("lingers", [0, 60])
async def test_an_attempt_that_swallows_its_cancellation_starts_no_step(rig, how, lingers):
    outcomes = []

    async def look_up():
        outcomes.append("ran")

    async def agent(turn):
        if turn.attempt == 1:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(1)
            await asyncio.sleep(lingers)
            try:
                await turn.step("look up", look_up, if_uncertain="rerun")
            except Stale:
                outcomes.append("refused")

    inbox = await rig.open(agent, EARLY)
    await inbox.send("c", "one")
    await asyncio.sleep(0.4)
    await (inbox.stop("c") if how == "stop" else inbox.send("c", "two"))
    await asyncio.sleep(100)
    assert outcomes == ["refused"]


async def test_a_worker_that_is_cut_off_past_the_window_starts_no_step_until_it_is_back(rig):
    """Meanwhile it cannot know that the lane is still its own."""
    ran = []

    async def look_up():
        ran.append("look up")

    async def agent(turn):
        await asyncio.sleep(3)
        await turn.step("look up", look_up, if_uncertain="rerun")
        return "found"

    inbox = await rig.open(agent, EARLY)
    receipt = await inbox.send("c", "one")
    await asyncio.sleep(0.4)
    rig.faults.gone = True
    await asyncio.sleep(5)
    assert ran == []
    rig.faults.heal()
    assert ((await inbox.wait(receipt)).reply, ran) == ("found", ["look up"])
