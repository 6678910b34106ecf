"""A conversation whose command cannot be decided or written is set aside, and no other is."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import (
    about,
    code,
    items,
    lane,
    now,
    queue,
    reason,
    say,
    states,
    updates,
)
from turnlane import Policy, Reply, RetryLater, StoreUnavailable
from turnlane.core.turns import starting
from turnlane.core.workers.troubles import Heal
from turnlane.runtime import shelf

KIB = 1024
OF_C = "conversation = 'c'"


async def troubles(inbox):
    return {each.conversation: each.cause for each in (await inbox.overview()).troubles}


async def others_are_answered(inbox):
    began = now()
    sent = [await inbox.send(f"other{n}", "hi") for n in range(3)]
    replies = [(await inbox.wait(message, 60)).reply for message in sent]
    return replies == ["re: hi"] * 3 and now() - began < 1.6 and inbox.healthy


def only_c(agent):
    """The test drives the attempts of "c", and the others are answered at once."""

    async def run(turn):
        return await (agent.run(turn) if turn.conversation == "c" else echo(turn))

    return run


@pytest.mark.parametrize("overrides", [{"colour": "red"}, {"window": "soon"}])
async def test_a_bad_override_troubles_one_conversation_until_it_is_put_right(
    rig, rows, overrides, caplog
):
    inbox = await rig.open(echo, concurrency=1)
    await say(inbox, "a")
    rows.set_fields("conversations", "id = 'c'", overrides=overrides)
    assert await others_are_answered(inbox)
    (name,) = overrides
    assert name in (await troubles(inbox))["c"]
    assert "'c' is set aside" in caplog.text and name in caplog.text
    await say(inbox, "b")
    assert [await reason(inbox, id) for id in "ab"] == ["store", "store"]
    assert (await lane(inbox)).waiting_for == "store"
    assert (await inbox.measure()).backlog.unread["store"] == 2

    rows.set_fields("conversations", "id = 'c'", overrides={})
    assert (await inbox.message("c", "b", wait=10)).reply == "re: a\n\nb"
    assert await troubles(inbox) == {}
    types = [update.type for update in await updates(inbox) if "conversation." in update.type]
    assert types == ["conversation.set_aside", "conversation.healed"]


async def test_stop_delete_and_a_preset_work_on_a_conversation_with_a_bad_override(rig, rows):
    inbox = await rig.open(echo)
    for id in "cde":
        await say(inbox, "a", to=id)
        rows.set_fields("conversations", f"id = '{id}'", overrides={"colour": "red"})
    await asyncio.sleep(2)
    assert (await inbox.stop("c")).lanes["main"].held == 1
    await inbox.delete("d")
    await inbox.set_policy("e", preset="attended")
    assert (await inbox.message("e", "a", wait=10)).state == "answered"
    assert list(await troubles(inbox)) == ["c"]


ROWS = {
    "conversations": "id = 'c'",
    "lanes": OF_C,
    "entries": f"{OF_C} AND id = 'a'",
    "bodies": f"id = (SELECT body FROM entries WHERE {OF_C} AND id = 'a')",
    "turns": f"{OF_C} AND number = 1",
    "steps": OF_C,
    "chunks": OF_C,
}


@pytest.fixture
async def due(rig, agent):
    """An inbox with one slot, where "c" has a cut turn and the message "a" is about to start."""
    inbox = await rig.open(only_c(agent), concurrency=1)
    await say(inbox, "cut")
    attempt = await agent.next()
    await attempt.stream("So far")
    await attempt.do(lambda turn: turn.step("look", lambda: asyncio.sleep(0, "found")))
    await inbox.stop("c")
    await say(inbox, "a")
    return inbox


@pytest.mark.parametrize("table", ROWS)
async def test_an_unreadable_row_takes_no_slot_and_heals_by_itself(due, agent, rows, table):
    restore = rows.garble(table, ROWS[table])
    assert await others_are_answered(due)
    assert table in (await troubles(due))["c"]
    assert len((await due.conversations(prefix="other")).items) == 3
    restore()
    assert (await agent.next()).texts == ["a"]
    assert await troubles(due) == {}


@pytest.mark.parametrize("table", ROWS)
async def test_delete_works_whatever_row_is_unreadable(due, agent, rows, table):
    seq = (await due.status("c")).seq
    rows.garble(table, ROWS[table])
    await asyncio.sleep(2)
    await due.delete("c")
    assert await troubles(due) == {}
    assert not rows.counts().keys() & {"lanes", "entries", "bodies", "turns", "steps", "chunks"}
    await say(due, "afresh")
    attempt = await agent.next()
    assert (attempt.turn.id, await attempt.history()) == ("t2", [])
    assert (await due.status("c")).seq > seq


@pytest.mark.parametrize("table", ["entries", "bodies", "turns"])
async def test_stop_ends_an_attempt_although_a_row_is_unreadable(rig, agent, rows, table):
    inbox = await rig.open(only_c(agent), concurrency=1)
    await say(inbox, "running")
    attempt = await agent.next()
    await say(inbox, "a", mode="queue")
    restore = rows.garble(table, ROWS[table])
    assert (await inbox.stop("c")).lanes["main"].paused
    assert attempt.cancelled and await others_are_answered(inbox)
    restore()
    await asyncio.sleep(10)
    assert ((await lane(inbox)).state, await queue(inbox)) == ("interrupted", [("a", "held")])


async def test_a_read_of_an_unreadable_row_names_it(rig, rows):
    inbox = await rig.open()
    await say(inbox, "a", "b")
    rows.garble("bodies", ROWS["bodies"])
    with pytest.raises(StoreUnavailable, match="bodies cannot be read"):
        await inbox.message("c", "a")
    assert (await queue(inbox), (await lane(inbox)).queued) == ([("b", "queued")], 2)
    rows.garble("updates", f"{OF_C} AND seq = 1")
    assert [update.type for update in await updates(inbox)] == ["reload"]


async def test_an_unreadable_outbox_row_holds_up_no_other_delivery(rig, rows):
    async def deliver(outgoing):
        if outgoing.conversation == "c" and outgoing.attempt == 1:
            raise RetryLater(1)
        rig.delivered.append(outgoing)

    inbox = await rig.open(echo, deliver=deliver)
    await inbox.wait(await inbox.send("c", "a"))
    await rig.clock.settle()
    restore = rows.garble("outbox", OF_C)
    assert await others_are_answered(inbox)
    await rig.clock.settle()
    assert (rig.sent(), list(await troubles(inbox))) == (["re: hi"] * 3, ["c"])
    restore()
    await asyncio.sleep(5)
    assert rig.sent()[3:] == ["re: a"]


async def test_a_start_that_always_fails_backs_off_and_starves_nobody(rig, monkeypatch, caplog):
    launch, tries = starting.launch, []

    def faulty(state, *arguments):
        if state.id == "c":
            tries.append(now())
            raise ZeroDivisionError("a person's words")
        launch(state, *arguments)

    monkeypatch.setattr(starting, "launch", faulty)
    inbox = await rig.open(echo, concurrency=1, lease=86_400)
    await say(inbox, "a")
    assert await others_are_answered(inbox)
    await asyncio.sleep(33)
    gaps = [later - earlier for earlier, later in pairwise(tries) if later - earlier > 0.1]
    assert gaps == about([1, 2, 4, 8, 16])
    assert (await troubles(inbox))["c"] == "ZeroDivisionError: a person's words"
    assert [record.getMessage() for record in caplog.records] == [
        "The conversation 'c' is set aside: ZeroDivisionError"
    ]

    await rig.crash(inbox)
    inbox = await rig.open(echo, concurrency=1)
    assert await reason(inbox, "a") == "store"
    monkeypatch.undo()
    assert (await inbox.message("c", "a", wait=90)).reply == "re: a"


@pytest.mark.parametrize("size", [200 * KIB, 2048 * KIB])
async def test_a_reply_that_does_not_fit_is_kept_until_it_does(rig, agent, size):
    inbox = await rig.open(only_c(agent), Policy(turn_timeout=5), concurrency=1)
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.room = 100 * KIB
    await attempt.end("x" * size)
    assert await others_are_answered(inbox)
    assert ("no room" in (await troubles(inbox))["c"], await reason(inbox, "a")) == (True, "store")
    await asyncio.sleep(10)
    rig.faults.heal()
    assert len((await inbox.message("c", "a", wait=30)).reply) == size
    await rig.clock.settle()
    assert (len(agent.attempts), await troubles(inbox)) == (1, {})


async def test_a_step_whose_result_does_not_fit_uses_no_slot_and_no_time(rig, agent):
    inbox = await rig.open(only_c(agent), Policy(turn_timeout=5), concurrency=1)
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.room = 100 * KIB
    step = attempt.do(lambda turn: turn.step("read", lambda: asyncio.sleep(0, "x" * 200 * KIB)))
    assert await others_are_answered(inbox)
    await asyncio.sleep(10)
    rig.faults.heal()
    assert len(await step) == 200 * KIB
    await attempt.end()
    assert (await states(inbox, "a"), attempt.cancelled) == (["answered"], False)


@pytest.mark.parametrize("what", ["reply", "step"])
async def test_stop_gives_up_what_does_not_fit_and_the_conversation_goes_on(rig, agent, what):
    inbox = await rig.open(only_c(agent))
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.room, large = 100 * KIB, "x" * 200 * KIB
    if what == "reply":
        await attempt.end(large)
    else:
        attempt.do(lambda turn: turn.step("read", lambda: asyncio.sleep(0, large)))
    await asyncio.sleep(20)
    assert (await inbox.stop("c")).lanes["main"].state == "interrupted"
    await say(inbox, "b")
    await (await agent.next()).end("small")
    assert (rig.sent(), await troubles(inbox)) == (["small"], {})


async def test_a_start_that_does_not_fit_holds_up_nobody(rig, agent):
    inbox = await rig.open(only_c(agent))
    await say(inbox, "cut")
    attempt = await agent.next()
    await attempt.do(lambda turn: turn.step("look", lambda: asyncio.sleep(0, "x" * 500 * KIB)))
    await inbox.stop("c")
    rig.faults.room = 100 * KIB
    await say(inbox, "a")  # its start stores the cut turn's partial
    await asyncio.sleep(2)
    assert await others_are_answered(inbox)
    assert "no room" in (await troubles(inbox))["c"]
    rig.faults.heal()
    assert (await agent.next()).texts == ["a"]


async def test_a_due_conversation_that_the_store_cannot_load_holds_up_nobody(rig):
    inbox = await rig.open(echo)
    await say(inbox, "a")
    rig.faults.corrupt = "c"
    await asyncio.sleep(3)
    assert await others_are_answered(inbox)
    assert list(await troubles(inbox)) == ["c"]
    rig.faults.corrupt = None
    assert (await inbox.message("c", "a", wait=30)).reply == "re: a"


async def test_a_shutdown_stores_a_large_reply_whose_first_commit_failed(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    rig.faults.fail_commit()
    await attempt.end("x" * 2048 * KIB)
    await inbox.shutdown()
    assert await states(inbox, "a") == ["answered"]


async def test_an_outage_gives_up_no_large_reply(rig, agent, monkeypatch):
    monkeypatch.setattr(shelf, "SHELF_BYTES", 3072 * KIB)
    inbox = await rig.open(agent, "attended", lease=86_400)
    for id in "cde":
        await say(inbox, "a", to=id)
    attempts = [await agent.next() for _ in "cde"]
    rig.faults.full = True
    for attempt in attempts:
        await attempt.end("x" * 2048 * KIB)
    await asyncio.sleep(30)
    rig.faults.heal()
    assert [(await inbox.message(id, "a", wait=120)).state for id in "cde"] == ["answered"] * 3


async def test_a_shutdown_does_not_wait_for_a_delivery_that_cannot_be_recorded(rig, rows):
    async def deliver(outgoing):
        await asyncio.sleep(1)

    inbox = await rig.open(echo, deliver=deliver, grace=30)
    await inbox.wait(await inbox.send("c", "a"))
    await rig.clock.settle()
    rows.garble("outbox", OF_C)
    began = now()
    await inbox.shutdown()
    assert now() - began < 2


async def test_a_fault_that_is_first_met_in_a_shutdown_is_set_aside_too(rig, rows, agent):
    async def deliver(outgoing):
        raise RetryLater(2)

    async def slow_for_d(turn):
        return await (agent.run(turn) if turn.conversation == "d" else echo(turn))

    inbox = await rig.open(slow_for_d, "attended", deliver=deliver, grace=5)
    await inbox.wait(await inbox.send("c", "a"))
    await inbox.send("d", "keeps the shutdown waiting")
    await rig.clock.settle()
    rows.garble("outbox", OF_C)
    await inbox.shutdown()
    assert list(await troubles(inbox)) == ["c"]


async def test_a_shutdown_records_a_reply_that_never_fitted_as_cut(rig):
    agent = Puppet(lambda turn: asyncio.sleep(0, Reply("x" * 200 * KIB)))
    inbox = await rig.open(agent, "attended")
    rig.faults.room = 100 * KIB
    await say(inbox, "a")
    await asyncio.sleep(5)
    await inbox.shutdown()
    cut = (await lane(inbox)).turn
    assert (cut.state, cut.cause) == ("interrupted", "restart")


async def test_a_large_write_that_the_store_keeps_failing_holds_up_nobody(rig, agent):
    inbox = await rig.open(only_c(agent), lease=86_400)
    await say(inbox, "a")
    attempt = await agent.next()
    commit = rig.faults.commit

    async def times_out_if_large(transaction, writes, *arguments):
        if any(
            len(getattr(row, "text", "")) > KIB for rows in writes.inserts.values() for row in rows
        ):
            raise rig.faults.failure()
        await commit(transaction, writes, *arguments)

    rig.faults.commit = times_out_if_large
    await attempt.end("x" * 2048 * KIB)
    sent = await inbox.send("other", "hi")
    assert (await inbox.wait(sent, 5)).reply == "re: hi"
    assert list(await troubles(inbox)) == ["c"]


async def test_a_send_that_does_not_fit_fails_alone_in_its_batch(rig):
    inbox = await rig.open()
    rig.faults.room = 100 * KIB
    sends = [inbox.send(f"c{n}", "x" * (200 * KIB if n == 3 else 1), id="m") for n in range(8)]
    outcomes = await asyncio.gather(*map(code, sends))
    assert outcomes == ["ok"] * 3 + ["store_unavailable"] + ["ok"] * 4


@pytest.mark.parametrize("loses_its_record", [False, True])
async def test_a_cold_start_holds_a_conversation_that_heals_only_later(
    rig, agent, rows, loses_its_record
):
    inbox = await rig.open(None, "attended")
    await say(inbox, "a")
    await rig.shut(inbox)
    restore = rows.garble("lanes", OF_C)
    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(3.5)
    if loses_its_record:
        rows.garble("troubles", OF_C)
    restore()
    await asyncio.sleep(20)
    assert (await queue(inbox), agent.read, await troubles(inbox)) == ([("a", "held")], [], {})


async def test_a_trouble_that_loses_its_record_holds_nothing_without_a_cold_start(rig, agent, rows):
    inbox = await rig.open(agent, Policy("attended", window=1))
    await say(inbox, "a")
    restore = rows.garble("bodies", ROWS["bodies"])
    await asyncio.sleep(3.5)
    assert list(await troubles(inbox)) == ["c"]
    rows.garble("troubles", OF_C)
    restore()
    await asyncio.sleep(20)
    assert (await queue(inbox), agent.read, await troubles(inbox)) == ([], [["a"]], {})


async def test_a_message_between_the_repair_of_its_own_row_and_its_healing_starts_nothing(
    rig, agent, rows
):
    inbox = await rig.open(None, "attended")
    await say(inbox, "a")
    await rig.shut(inbox)
    restore = rows.garble("conversations", "id = 'c'")
    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(3.5)
    restore()
    await say(inbox, "b")
    await asyncio.sleep(60)
    assert (agent.read, await troubles(inbox)) == ([], {})
    assert await queue(inbox) == [("a", "held"), ("b", "held")]


async def test_an_unreadable_item_fails_the_turn_that_reads_it_and_does_not_hang_it(rig, rows):
    async def remembers(turn):
        return str(len(await turn.history()))

    inbox = await rig.open(remembers, "attended")
    await inbox.wait(await inbox.send("c", "a"))
    rows.garble("items", f"{OF_C} AND position = 1")
    assert (await inbox.wait(await inbox.send("c", "b"), 5)).state == "unanswered"
    assert "items cannot be read" in (await lane(inbox)).turn.error


@pytest.mark.parametrize(
    "db", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)
async def test_every_worker_shows_a_trouble_and_another_takes_it_up(rig, rows):
    first = await rig.open(echo)
    await say(first, "a")
    restore = rows.garble("bodies", ROWS["bodies"])
    await asyncio.sleep(2)
    second = await rig.open(echo)
    assert (list(await troubles(second)), (await lane(second)).waiting_for) == (["c"], "store")
    await rig.crash(first)
    restore()
    assert (await second.message("c", "a", wait=30)).reply == "re: a"
    assert await items(second) == [("message", "a"), ("reply", "re: a")]


async def test_one_that_was_healed_elsewhere_and_fails_again_is_set_aside_again(rig, rows, agent):
    inbox = await rig.open(agent, Policy(window=1), concurrency=1)
    await say(inbox, "a")
    repair = rows.garble("entries", "conversation = 'c'")
    await asyncio.sleep(70)
    await say(inbox, "busy", to="other")
    attempt = await agent.next()
    repair()
    await inbox._engine.committer.try_once(Heal("c"))  # as another worker would
    rows.garble("entries", "conversation = 'c'")
    await attempt.end()
    assert [each.conversation for each in (await inbox.overview()).troubles] == ["c"]


async def test_a_takeover_before_it_heals_does_not_cancel_that_hold(rig, agent, rows):
    inbox = await rig.open(None, "attended")
    await say(inbox, "a")
    await rig.shut(inbox)
    restore = rows.garble("entries", OF_C)
    inbox = await rig.open(agent, "attended")
    await inbox.take_over("c")
    restore()
    await asyncio.sleep(20)
    await inbox.hand_back("c")
    await asyncio.sleep(5)
    assert (await queue(inbox), agent.read, await troubles(inbox)) == ([("a", "held")], [], {})
