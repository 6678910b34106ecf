"""A question belongs to its turn, and outlasts every process."""

import asyncio

import pytest

from tests.support.agents import Puppet
from tests.support.story import about, code, codes, forever, items, lane, say, states, updates
from turnlane import Invalid, NoAnswer, Policy, TooLarge

DAY_S = 86_400
PRESETS = pytest.mark.parametrize("preset", ["attended", "unattended"])


async def approves(turn):
    return f"told {await turn.ask('go', 'Go on?', ['yes', 'no'], 3 * DAY_S)}"


async def impatient(turn):
    try:
        return await turn.ask("go", "Go on?", timeout=100)
    except NoAnswer:
        return "nobody came"


async def question_of(inbox):
    await asyncio.sleep(2)
    (question,) = (await lane(inbox)).questions
    return question


async def parked(rig, agent, preset="unattended"):
    """A second inbox, and the question that the first one's turn was waiting for."""
    inbox = await rig.open(agent, preset)
    await say(inbox, "a")
    question = await question_of(inbox)
    await rig.crash(inbox)
    return await rig.open(agent, preset), question


@PRESETS
async def test_restarts_change_nothing_that_anyone_can_see(rig, preset):
    agent = Puppet(approves)
    inbox = await rig.open(agent, preset)
    await say(inbox, "a")
    question = await question_of(inbox)
    before = await inbox.status("c")
    for end in (rig.shut, *[rig.crash] * 5):
        await end(inbox)
        inbox = await rig.open(agent, preset)
        await asyncio.sleep(60)
        assert await inbox.status("c") == before
    assert (len(agent.attempts), rig.sent("question")) == (1, ["Go on?"])

    await inbox.answer("c", question.id, "yes", by="ann")
    assert (await inbox.message("c", "a", wait=1)).reply == "told yes"
    (asked,) = (await lane(inbox)).turn.questions
    assert (asked.id, asked.answer, asked.by) == (question.id, "yes", "ann")
    assert rig.clock.until(asked.answered) == about(0)
    assert await items(inbox) == [("message", "a"), ("reply", "told yes")]


async def test_parking_uses_up_no_attempt_and_counts_no_crash(rig):
    async def asks_often(turn):
        return "".join([await turn.ask("go", "Go on?") for _ in range(6)])

    inbox = await rig.open(asks_often, Policy(max_attempts=1))
    await say(inbox, "a")
    for digit in "123456":
        question = await question_of(inbox)
        await rig.crash(inbox)
        inbox = await rig.open(asks_often, Policy(max_attempts=1))
        await inbox.answer("c", question.id, digit)
    assert (await inbox.message("c", "a", wait=0.1)).reply == "123456"


async def test_under_hold_every_cold_start_holds_what_queued_behind_a_parked_turn(rig):
    inbox, question = await parked(rig, approves, "attended")
    await say(inbox, "b")
    assert await states(inbox, "b") == ["queued"]
    await rig.crash(inbox)
    inbox = await rig.open(approves, "attended")
    assert ((await lane(inbox)).state, await states(inbox, "b")) == ("asking", ["held"])
    await inbox.answer("c", question.id, "no")
    await asyncio.sleep(60)
    assert (await states(inbox, "a", "b"), rig.sent()) == (["answered", "held"], ["told no"])


async def test_under_hold_a_cold_start_calls_off_a_send_now_behind_a_parked_turn(rig):
    inbox = await rig.open(None, "attended")
    await say(inbox, "a", "b", mode="now")
    await rig.shut(inbox)
    inbox = await rig.open(approves, "attended")
    await asyncio.gather(inbox.send_now("c", "a"), inbox.send_now("c", "b"))
    question = await question_of(inbox)
    await rig.crash(inbox)
    inbox = await rig.open(approves, "attended")
    await inbox.answer("c", question.id, "yes")
    await asyncio.sleep(60)
    assert await states(inbox, "a", "b") == ["answered", "held"]


@PRESETS
async def test_an_answer_given_while_no_worker_runs_starts_the_turn_later(rig, preset):
    inbox, question = await parked(rig, approves, preset)
    await rig.shut(inbox)
    inbox = await rig.open(None, preset)
    await inbox.answer("c", question.id, "yes")
    await rig.shut(inbox)
    inbox = await rig.open(approves, preset)
    assert (await inbox.message("c", "a", wait=1)).reply == "told yes"


@pytest.mark.parametrize("down_s", [0, 500])
async def test_the_deadline_is_the_first_one_whatever_the_restarts(rig, down_s):
    inbox, question = await parked(rig, impatient)
    for _ in range(2):
        await rig.crash(inbox)
        inbox = await rig.open(impatient)
    assert (await lane(inbox)).questions == [question]
    await rig.shut(inbox)
    rig.clock.set_by(down_s)
    inbox = await rig.open(impatient)
    assert (await inbox.message("c", "a", wait=60)).reply == "nobody came"
    ended = (await lane(inbox)).turn.ended
    assert rig.clock.until(ended if down_s else question.due) == about(0)


async def test_under_hold_the_deadline_interrupts_a_parked_turn_and_runs_nothing(rig):
    agent = Puppet(impatient)
    inbox, question = await parked(rig, agent, "attended")
    await asyncio.sleep(200)
    now = await lane(inbox)
    assert (now.state, now.questions, len(agent.attempts)) == ("interrupted", [], 1)
    assert await code(inbox.answer("c", question.id, "late")) == "stale"
    await inbox.resume("c")
    assert (await inbox.message("c", "a", wait=1)).reply == "nobody came"


async def test_a_question_whose_silence_ended_the_attempt_is_asked_anew(rig):
    async def lets_it_through(turn):
        return await turn.ask("go", "Go on?", timeout=10)

    inbox = await rig.open(lets_it_through)
    await say(inbox, "a")
    first = await question_of(inbox)
    await asyncio.sleep(12)
    second = await question_of(inbox)
    assert (second.id != first.id, second.due > first.due) == (True, True)
    assert len(rig.sent("question")) == 2


@pytest.mark.parametrize("is_parked", [False, True], ids=["live", "parked"])
async def test_an_answer_races_a_second_answer_a_stop_and_the_deadline(rig, is_parked):
    async def prepared(conversation):
        await say(inbox, "a", to=conversation)
        await asyncio.sleep(2)
        return (await lane(inbox, of=conversation)).questions[0]

    inbox = await rig.open(impatient)
    asked = {name: await prepared(name) for name in ("twice", "stop first", "stop last", "late")}
    if is_parked:
        await rig.shut(inbox)
        inbox = await rig.open(impatient)

    def answer(name, text="yes"):
        return inbox.answer(name, asked[name].id, text)

    assert await codes(answer("twice"), answer("twice", "no")) == ["ok", "stale"]
    assert await codes(inbox.stop("stop first"), answer("stop first")) == ["ok", "stale"]
    assert await codes(answer("stop last"), inbox.stop("stop last")) == ["ok", "ok"]
    rig.clock.set_by(rig.clock.until(asked["late"].due) + 0.001)
    assert await code(answer("late")) == "stale"
    await asyncio.sleep(120)
    recorded = {name: (await lane(inbox, of=name)).turn.questions[0].answer for name in asked}
    assert recorded == {"twice": "yes", "stop first": None, "stop last": "yes", "late": None}
    assert {(each.conversation, each.text) for each in rig.delivered if each.kind == "reply"} == {
        ("twice", "yes"),
        ("late", "nobody came"),
    }


async def test_stop_closes_a_parked_question_and_resume_asks_it_anew(rig):
    inbox, question = await parked(rig, approves)
    before = await inbox.status("c")
    assert await inbox.resume("c") == before
    stopped = (await inbox.stop("c")).lanes["main"]
    assert (stopped.state, stopped.turn.cause, stopped.questions) == ("interrupted", "stop", [])
    await inbox.resume("c")
    assert (await question_of(inbox)).id != question.id


async def test_send_now_passes_a_parked_turn(rig, agent):
    inbox, question = await parked(rig, approves)
    await rig.shut(inbox)
    inbox = await rig.open(agent)
    await say(inbox, "b", mode="now")
    assert ((await agent.next()).texts, await states(inbox, "a")) == (["b"], ["unanswered"])
    assert await code(inbox.answer("c", question.id, "yes")) == "stale"


@pytest.mark.parametrize(("mode", "state"), [("rerun", "asking"), ("raise", "interrupted")])
async def test_only_a_step_that_is_safe_to_run_again_lets_the_turn_park(rig, mode, state):
    async def asks_in_a_step(turn):
        return await turn.step("tool", lambda: approves(turn), if_uncertain=mode)

    inbox, _ = await parked(rig, asks_in_a_step, "attended")
    assert (await lane(inbox)).state == state


async def test_a_question_stays_the_same_through_an_error_and_closes_with_its_turn(rig, agent):
    def ask(turn):
        return asyncio.ensure_future(turn.ask("go", "Go on?"))

    async def begin(turn):
        waiting.append(ask(turn))

    waiting, inbox = [], await rig.open(agent)
    await say(inbox, "a")
    await (attempt := await agent.next()).do(begin)
    question = await question_of(inbox)
    await attempt.end(ValueError())
    await (attempt := await agent.next()).do(begin)
    assert (await question_of(inbox), rig.sent("question")) == (question, ["Go on?"])
    await attempt.end()
    assert (await lane(inbox)).questions == []
    for task in waiting:
        task.cancel()
    await asyncio.wait(waiting)


async def test_data_audience_and_occurrence_each_make_another_question(rig):
    async def asks(turn):
        variants = [{}, {}, {"data": {"n": 1}}, {"data": {"n": 2}}, {"audience": "operator"}]
        return "".join(await asyncio.gather(*(turn.ask("go", "Go on?", **v) for v in variants)))

    inbox = await rig.open(asks)
    await say(inbox, "a")
    await asyncio.sleep(2)
    questions = (await lane(inbox)).questions
    assert [each.data for each in questions] == [None, None, {"n": 1}, {"n": 2}, None]
    assert [each.question for each in rig.delivered] == questions[:4]
    await rig.crash(inbox)
    inbox = await rig.open(asks)
    for number, question in reversed(list(enumerate(questions))):
        await inbox.answer("c", question.id, str(number))
    assert (await inbox.message("c", "a", wait=5)).reply == "01234"
    assert [each.type for each in await updates(inbox)].count("question.asked") == 5


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"audience": "admin"}, Invalid),
        ({"data": object()}, Invalid),
        ({"data": "x" * 70_000}, TooLarge),
        ({"timeout": -1}, Invalid),
    ],
)
async def test_a_wrong_question_is_refused_and_stores_nothing(rig, agent, wrong, error):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    with pytest.raises(error):
        await (await agent.next()).do(lambda turn: turn.ask("go", "Go on?", **wrong))
    assert ((await lane(inbox)).turn.questions, rig.delivered) == ([], [])


async def test_a_notice_goes_out_once_in_a_turn_by_its_text_and_occurrence(rig):
    async def fails_twice(turn):
        for text in ("Working.", "Working.", f"Attempt {turn.attempt}."):
            await turn.notify(text)
        if turn.attempt < 3:
            raise ValueError

    inbox = await rig.open(fails_twice)
    await say(inbox, "a")
    await asyncio.sleep(60)
    assert rig.sent("notice") == ["Working.", "Working.", "Attempt 1.", "Attempt 2.", "Attempt 3."]


async def test_a_key_is_the_same_in_each_attempt_and_nowhere_else(rig, tmp_path):
    async def notes_keys(turn):
        keys.append((turn.key("charge"), turn.key("refund")))
        if len(keys) == 1:
            await forever()

    async def turn_in(inbox, conversation):
        await inbox.wait(await inbox.send(conversation, "a"))

    keys, inbox = [], await rig.open(notes_keys)
    await say(inbox, "a")
    await asyncio.sleep(2)
    await rig.crash(inbox)
    inbox = await rig.open(notes_keys)
    await inbox.message("c", "a", wait=60)
    await turn_in(inbox, "c")
    await turn_in(inbox, "other")
    await inbox.delete("c")
    await turn_in(inbox, "c")
    rig.db = str(tmp_path / "another.db")
    await turn_in(await rig.open(notes_keys), "c")
    assert keys[0] == keys[1]
    assert len({key for pair in keys for key in pair}) == 10
