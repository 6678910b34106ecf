"""A rewind takes words back, and nothing else."""

import asyncio

import pytest

from tests.support.story import code, codes, forever, items, lane, queue, say, states, updates
from turnlane import NotDone, Policy, RetryLater

PNG = {"media_type": "image/png", "name": "cat.png", "data": b"\x89PNG cat"}


async def marks(inbox):
    return [(item.text, item.rewound) for item in (await inbox.transcript("c")).items if item.text]


async def done():
    return "done"


async def test_the_turn_and_all_later_ones_leave_the_history_and_stay_in_the_transcript(talk):
    await talk.turns("a", "b", "c")
    status = await talk.rewind("b")
    assert status.lanes["main"].state == "idle"
    assert await marks(talk.inbox) == [
        *[("a", False), ("A", False)],
        *[("b", True), ("B", True), ("c", True), ("C", True)],
    ]
    last, update = (await talk.inbox.transcript("c")).items[-1], (await updates(talk.inbox))[-1]
    assert (last.kind, last.meta) == ("rewind", {"turn": update.turn, "from": 3})
    assert (update.type, update.position) == ("conversation.rewound", 7)
    await talk.turns("d")
    assert await talk.history() == ["a", "A", "d", "D"]
    assert await states(talk.inbox, "b", "c") == ["answered"] * 2
    assert talk.rig.sent() == list("ABCD")


async def test_again_sends_the_turns_messages_anew_and_names_their_first_versions(talk):
    await talk.turns("a")
    await talk.inbox.set_policy("c", window=1, drain="all")
    await say(talk.inbox, "one", sender="Ann", meta={"k": 1}, attachments=[PNG])
    await (await talk.begin("two", sender="Bob")).end("first try")
    ids = {"one", "two"}
    for reply in ("second try", "third try"):
        await talk.rewind("one", again=True)
        attempt = await talk.agent.next()
        one, two = attempt.turn.messages
        assert [(m.text, m.sender, m.meta) for m in (one, two)] == [
            ("one", "Ann", {"k": 1, "again": "one"}),
            ("two", "Bob", {"again": "two"}),
        ]
        assert await one.attachments[0].read() == PNG["data"]
        assert await attempt.history() == [("message", "a"), ("reply", "A")]
        assert not ids & {one.id, two.id}
        ids |= {one.id, two.id}
        await attempt.end(reply)
    assert talk.rig.sent() == ["A", "first try", "second try", "third try"]


async def test_an_edit_sends_one_message_with_the_new_text_and_the_old_files(talk):
    await talk.turns("typo", sender="Ann", attachments=[PNG])
    await talk.rewind("typo", text="right")
    (message,) = (await talk.agent.next()).turn.messages
    assert (message.text, message.sender, message.meta) == ("right", "Ann", {"again": "typo"})
    assert await message.attachments[0].read() == PNG["data"]


async def test_the_same_id_again_changes_nothing(talk):
    await talk.turns("a")
    turn = (await talk.item("a")).turn
    talk.rig.faults.lose_answer()
    await code(talk.inbox.rewind("c", turn, again=True, id="click"))
    attempt = await talk.agent.next()
    await talk.inbox.rewind("c", turn, again=True, id="click")
    await attempt.end("again")
    await talk.inbox.rewind("c", turn, again=True, id="click")
    assert await talk.history() == ["a", "again"]
    assert await code(talk.inbox.rewind("c", turn, again=True)) == "stale"


async def test_of_two_rewinds_at_once_one_wins(talk):
    await talk.turns("a")
    turn = (await talk.item("a")).turn
    both = [talk.inbox.rewind("c", turn, again=True) for _ in range(2)]
    assert await codes(*both) == ["ok", "stale"]
    await (await talk.agent.next()).end()
    assert talk.agent.read == [["a"], ["a"]]


@pytest.mark.parametrize("state", ["running", "asking", "parked", "retry", "blocked"])
async def test_it_is_busy_while_any_lanes_turn_is_not_over(talk, state):
    await talk.turns("a")
    attempt = await talk.begin("other", lane="other")
    if state in ("asking", "parked"):
        attempt.do(lambda turn: turn.ask("q", "Sure?"))
    elif state == "blocked":
        attempt.do(lambda turn: turn.step("pay", forever, if_uncertain="block"))
    elif state == "retry":
        await attempt.end(RetryLater(500))
    await asyncio.sleep(0.1)
    if state in ("parked", "blocked"):
        await talk.rig.crash(talk.inbox)
        await talk.open()
    before = await items(talk.inbox)
    assert await code(talk.rewind("a", again=True)) == "busy"
    assert await items(talk.inbox) == before


async def test_a_stopped_turn_that_is_rewound_leaves_no_partial_and_cannot_be_resumed(talk):
    await talk.turns("a")
    await (await talk.begin("stopped")).stream("half")
    await say(talk.inbox, "held")
    await talk.inbox.stop("c")
    await talk.rewind("stopped")
    assert await code(talk.inbox.resume("c")) == "not_resumable"
    assert (await lane(talk.inbox)).state == "idle"
    assert await queue(talk.inbox) == [("held", "held")]
    assert await talk.history() == ["a", "A"]


async def test_a_failed_turn_can_be_sent_again(talk):
    await (await talk.begin("a")).end(RuntimeError("no"))
    await talk.rewind("a", again=True)
    attempt = await talk.agent.next()
    assert (attempt.texts, await attempt.history()) == (["a"], [])


async def test_events_stay_read_and_in_the_history_and_timers_stay(talk):
    await talk.inbox.push("c", "docs", "e1", "The plan changed.", wake=False)
    attempt = await talk.begin("a")
    await attempt.do(lambda turn: turn.schedule("nudge", "Ask again.", after=5000))
    await attempt.end("A")
    status = await talk.rewind("a", again=True)
    assert [timer.name for timer in status.timers] == ["nudge"]
    again = await talk.agent.next()
    assert (again.texts, await again.history()) == (["a"], [("event", "The plan changed.")])


async def test_the_history_names_the_steps_that_a_rewind_cannot_undo(talk):
    async def not_done():
        raise NotDone

    for text, name, mode in [("a", "search", "rerun"), ("b", "charge", None), ("c", "ship", None)]:
        attempt = await talk.begin(text)
        await attempt.do(lambda turn: turn.step(name, done, if_uncertain=mode))  # noqa: B023
        with pytest.raises(NotDone):
            await attempt.do(lambda turn: turn.step("unsent", not_done))
        await attempt.end()
    await talk.rewind("c")
    await talk.rewind("a")
    (item,) = await talk.look()
    assert item.kind == "rewind"
    assert item.text.endswith('"charge", "ship".')


async def test_it_names_a_rerun_step_that_had_an_idempotency_key(talk):
    attempt = await talk.begin("a")
    for name, work in [("pay", lambda turn: turn.key("pay")), ("search", lambda turn: None)]:
        await attempt.do(
            lambda turn: turn.step(name, lambda: asyncio.sleep(0, work(turn)), None, "rerun")  # noqa: B023
        )
    await attempt.end()
    await talk.rewind("a")
    assert [item.text.rpartition(": ")[2] for item in await talk.look()] == ['"pay".']


async def test_it_goes_back_to_the_newest_summary_that_covers_none_of_it(talk):
    await talk.turns("a", "b", "c", "d")
    for summary, through in [("Of a.", "A"), ("Of a and b.", "B"), ("Of all three.", "C")]:
        await talk.compact(summary, through)
    await talk.rewind("d")
    assert await talk.history() == ["Of all three."]
    await talk.rewind("b")
    assert await talk.history() == ["Of a."]
    await talk.rewind("a")
    assert await talk.history() == []


async def test_a_summary_that_races_the_rewind_of_a_further_one_loses_no_turn(talk):
    await talk.turns("a", "b", "c")
    await talk.compact("Of all three.", "C")
    through, turn = await talk.position("b"), (await talk.item("c")).turn
    racing = talk.inbox.compact("c", "Of a.", through), talk.inbox.rewind("c", turn)
    compacted, _ = await codes(*racing)
    beginning = {"ok": ["Of a."], "stale": ["a", "A"]}[compacted]
    assert await talk.history() == [*beginning, "b", "B"]


async def test_a_turn_that_began_earlier_in_another_lane_stays_whole(talk):
    slow = await talk.begin("slow", lane="ann")
    await talk.turns("a")
    await slow.end("at last")
    await talk.turns("later", lane="ann")
    await talk.rewind("a")
    assert await talk.history() == ["slow", "at last"]


async def test_bad_input_is_refused_by_its_cause_and_changes_nothing(talk):
    await talk.turns("old")
    await talk.inbox.reset("c")
    await talk.inbox.push("c", "docs", "e1", "event")
    await (await talk.agent.next()).end("noted")
    await talk.turns("a")
    before = await items(talk.inbox)
    assert await code(talk.rewind("old")) == "stale"
    assert await code(talk.rewind("event", again=True)) == "invalid"
    for wrong in ({"text": ""}, {"text": 1}, {"again": "yes"}, {"id": ""}):
        assert await code(talk.rewind("a", **wrong)) == "invalid"
    unknown = [talk.inbox.rewind(*where) for where in [("c", "t99"), ("c", "x"), ("d", "t1")]]
    assert await codes(*unknown) == ["not_found"] * 3
    assert await items(talk.inbox) == before


async def test_a_long_rewind_goes_in_pieces_and_ends_after_a_crash(rig):
    async def agent(turn):
        return str(len(await turn.history(10_000))) if turn.text == "count" else "ok"

    policy = Policy(when_busy="queue", window=0.5, drain="all", capacity=5000)
    inbox = await rig.open(agent, policy)
    await inbox.wait(await inbox.send("c", "kept"))
    first = await inbox.wait(await inbox.send("c", "count"))
    for _ in range(4):
        sent = await asyncio.gather(*(inbox.send("c", "hi") for _ in range(500)))
        await inbox.wait(sent[-1])
    rig.faults.written.clear()
    gate = rig.faults.stall_commit(skip=2)
    rewind = asyncio.ensure_future(inbox.rewind("c", first.turn, again=True))
    await gate.reached.wait()
    assert max(cost.rows for cost in rig.faults.written) < 1000
    rig.faults.gone = True
    gate.opened.set()
    await rig.crash(inbox)
    await codes(rewind)
    rig.delivered.clear()
    await rig.open(agent, policy)
    await asyncio.sleep(60)
    assert rig.sent() == ["2"]


async def test_what_is_sent_again_goes_first_and_needs_no_room(rig, agent):
    inbox = await rig.open(agent, Policy(window=2, capacity=2, when_busy="fold", drain="all"))
    await say(inbox, "a", "b")
    attempt = await agent.next()
    await say(inbox, "c")
    await attempt.fold()
    await attempt.end()
    await say(inbox, "newer")
    await inbox.rewind("c", attempt.turn.id, again=True)
    assert (await agent.next()).texts == ["a", "b", "c", "newer"]
