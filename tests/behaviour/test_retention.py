"""What is pruned, what stays, and how the file grows."""

import asyncio
import contextlib
import sqlite3

import pytest

from tests.support.agents import echo
from tests.support.story import code, forever, held, items, lane, queue, say, updates
from turnlane import RetryLater

HOUR_S, DAY_S = 3600, 86_400


async def later(rig, inbox, seconds, agent=echo, **options):
    """The same store, `seconds` on, once a worker has had time to prune it."""
    await rig.shut(inbox)
    rig.clock.set_by(seconds)
    inbox = await rig.open(agent, "attended", **options)
    await asyncio.sleep(120)
    return inbox


async def test_updates_and_withdrawn_texts_go_after_a_week_and_the_transcript_stays(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await inbox.send("c", "regretted", id="gone")
    await inbox.withdraw("c", "gone")
    await (await agent.next()).end("reply")

    inbox = await later(rig, inbox, 7 * DAY_S - HOUR_S)
    assert (await updates(inbox))[0].seq == 1
    assert (await inbox.message("c", "gone")).text == "regretted"

    inbox = await later(rig, inbox, 2 * HOUR_S)
    assert [update.type for update in await updates(inbox)] == ["reload"]
    assert (await inbox.message("c", "gone")).text == ""
    assert await items(inbox) == [("message", "a"), ("reply", "reply")]
    assert (await inbox.send("c", "a", id="a")).reply == "reply"
    assert (await inbox.send("c", "regretted", id="gone")).state == "withdrawn"


async def test_nothing_that_still_waits_is_ever_pruned(rig, agent):
    async def down(outgoing):
        raise RetryLater(DAY_S)

    async def once():
        return "kept"

    inbox = await rig.open(agent, "attended", deliver=down)
    await say(inbox, "answered")
    await (await agent.next()).end("undelivered")
    await say(inbox, "cut", "held")
    attempt = await agent.next()
    await attempt.do(lambda turn: turn.step("once", once))
    await inbox.stop("c")
    await inbox.push("c", "editor", "e", "unread", wake=False)

    inbox = await later(rig, inbox, 30 * DAY_S, agent, deliver=down)
    assert await queue(inbox) == [("held", "held"), ("unread", "queued")]
    assert ((await lane(inbox)).state, (await inbox.status("c")).outbox.pending) == (
        "interrupted",
        1,
    )
    await inbox.resume("c")
    again = (await agent.next()).do(lambda turn: turn.step("once", forever))
    assert await asyncio.wait_for(again, 5) == "kept"


async def test_a_deleted_conversations_ids_are_kept_for_the_retention_period(rig, agent):
    inbox = await rig.open(agent, "attended", retention=2 * HOUR_S)
    await held(inbox, agent, "a")
    await inbox.delete("c")
    inbox = await later(rig, inbox, HOUR_S, retention=2 * HOUR_S)
    assert await code(say(inbox, "a")) == "stale"
    inbox = await later(rig, inbox, 2 * HOUR_S, retention=2 * HOUR_S)
    assert not (await inbox.send("c", "a", id="a")).duplicate


async def test_a_deleted_conversation_stays_until_its_last_attempt_has_exited(rig):
    async def slow_to_exit(turn):
        if turn.text == "old":
            with contextlib.suppress(asyncio.CancelledError):
                await forever()
            await asyncio.sleep(90)
        return "done"

    inbox = await rig.open(slow_to_exit, "attended", retention=HOUR_S, grace=120)
    await say(inbox, "old")
    await rig.clock.settle()
    await inbox.delete("c")
    rig.clock.set_by(2 * HOUR_S)
    await asyncio.sleep(100)
    assert (await inbox.overview()).troubles == []
    assert (await inbox.wait(await inbox.send("c", "new"), 30)).reply == "done"

    await inbox.delete("c")
    inbox = await later(rig, inbox, 2 * HOUR_S, retention=HOUR_S)
    assert not (await inbox.send("c", "old", id="old")).duplicate


async def test_an_events_receipt_is_kept_for_the_retention_period(rig):
    inbox = await rig.open(echo, "attended")
    for days, unread in [(6, 1), (2, 1), (0, 2)]:
        await inbox.push("c", "editor", "e", "saved", wake=False)
        assert (await lane(inbox)).events == unread
        inbox = await later(rig, inbox, days * DAY_S)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_a_steady_load_grows_the_file_only_by_its_transcripts(rig):
    bulk = "x" * 20_000

    async def work():
        return bulk

    async def agent(turn):
        await turn.stream(bulk)
        await turn.emit("tool", bulk)
        await turn.step("work", work, input=bulk)
        return "short"

    async def load(inbox, name):
        await inbox.push(name, "editor", f"{rig.clock.now()}a", bulk, key="k", wake=False)
        await inbox.push(name, "editor", f"{rig.clock.now()}b", "short", key="k", wake=False)
        file = {"media_type": "text/plain", "data": bulk.encode()}
        await inbox.withdraw(name, (await inbox.send(name, bulk, attachments=[file])).id)
        await inbox.wait(await inbox.send(name, "short"))

    sizes = []
    for _ in range(6):
        inbox = await rig.open(agent, retention=HOUR_S)
        await asyncio.gather(*(load(inbox, f"c{n}") for n in range(20)))
        await asyncio.sleep(2 * HOUR_S)
        await rig.shut(inbox)
        with contextlib.closing(sqlite3.connect(rig.db)) as file:
            (pages,), (size,) = (
                file.execute(f"PRAGMA page_{n}").fetchone() for n in ("count", "size")
            )
        sizes.append(pages * size)
    bytes_a_turn = (sizes[-1] - sizes[1]) / (4 * 20)
    assert bytes_a_turn < 2000, sizes


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_delete_erases_the_content_from_every_table(rig):
    async def secret():
        return "secret"

    async def agent(turn):
        await turn.stream("secret")
        await turn.emit("tool", "secret")
        await turn.step("s", secret, input="secret")
        await turn.ask("q", "secret", ["secret"])

    inbox = await rig.open(agent, "attended")
    file = {"media_type": "text/plain", "name": "secret", "data": b"secret"}
    await inbox.send("c", "secret", sender="secret", meta={"a": "secret"}, attachments=[file])
    await inbox.push("c", "editor", "e", "secret", key="k", deferred=True, data="secret")
    await asyncio.sleep(1)
    await inbox.delete("c")
    await rig.shut(inbox)
    with contextlib.closing(sqlite3.connect(rig.db)) as store:
        dump = list(store.iterdump())
    assert [row for row in dump if "secret" in row or b"secret".hex().upper() in row] == []


async def test_a_clock_set_back_during_pruning_costs_nothing_new(rig):
    inbox = await rig.open(echo, "attended")
    await inbox.wait(await inbox.send("c", "old"))
    await rig.shut(inbox)
    rig.clock.set_by(30 * DAY_S)
    inbox = await rig.open(echo, "attended")
    pruning = rig.faults.stall_commit()
    await pruning.reached.wait()
    rig.clock.set_by(-30 * DAY_S)
    posting = asyncio.create_task(inbox.post("c", "once", id="p"))
    await asyncio.sleep(0)
    pruning.opened.set()
    first = await posting
    await asyncio.sleep(120)
    assert (await inbox.post("c", "once", id="p")).position == first.position
