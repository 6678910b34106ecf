"""What a call loads and writes follows what it touches, and not what is stored."""

import asyncio
import random

import pytest

from tests.support.agents import Puppet, echo
from tests.support.faults import total
from tests.support.story import forever, lane, say
from turnlane import Policy
from turnlane.core.turns import running
from turnlane.runtime.recovering import Recoverer

ONE_BY_ONE = Policy(window=0, capacity=100_000, when_busy="queue", drain="one")
LATER = Policy(window=600, max_wait=600)
MIB = 2**20


async def cost(rig, call):
    """What was loaded and what was written while the call ran."""
    await rig.clock.settle()
    rig.faults.loaded.clear()
    rig.faults.written.clear()
    await call
    return total(rig.faults.loaded), total(rig.faults.written)


async def test_a_move_and_the_turns_after_it_cost_the_same_in_a_long_queue(rig, agent):
    inbox = await rig.open(agent, ONE_BY_ONE)
    await asyncio.gather(*(say(inbox, f"m{n}") for n in range(600)))
    plain, _ = await cost(rig, (await agent.next()).end())
    for id, before in [("m599", "m598"), ("m300", "m2"), ("m3", None)]:
        loaded, written = await cost(rig, inbox.move("c", id, before))
        assert loaded.rows < 20 and written.rows < 6
    moved, _ = await cost(rig, (await agent.next()).end())
    assert moved.rows <= plain.rows + 1
    assert (await agent.next()).texts == ["m300"]


async def test_any_run_of_moves_gives_the_order_that_a_list_would(rig):
    inbox = await rig.open()
    dice, order = random.Random(1), [f"m{n}" for n in range(40)]
    await say(inbox, *order[:20], mode="fold")
    await inbox.stop("c")
    await say(inbox, *order[20:], mode="queue")
    for round in range(12):
        moves = []
        for _ in range(30):
            # Moving to one place again and again uses up the room between two ranks.
            id, before = (
                dice.choice(order),
                [order[0], "m7", dice.choice([None, *order])][round % 3],
            )
            moves.append(inbox.move("c", id, before))
            if id != before:
                order.remove(id)
                order.insert(order.index(before) if before else len(order), id)
        if round % 2:
            await asyncio.gather(*moves)
        for move in [] if round % 2 else moves:
            await move
        assert [entry.id for entry in (await lane(inbox)).queue] == order


async def test_a_control_in_a_large_group_loads_only_the_lanes_that_matter(rig):
    inbox = await rig.open(echo, ONE_BY_ONE)
    await asyncio.gather(*(inbox.send("c", "hi", lane=f"l{n}") for n in range(600)))
    await asyncio.sleep(1)
    await inbox.push("c", "docs", "e", "quiet", wake=False, lane="l5")
    for call in (
        inbox.stop("c", lane="l7"),
        inbox.status("c", lane="l7"),
        inbox.set_policy("c", follow=False),
    ):
        loaded, _ = await cost(rig, call)
        assert loaded.rows < 25
    assert list((await inbox.release("c", lane="l7")).lanes) == ["main", "l7", "l5"]
    assert list((await inbox.status("c", lane="l7")).lanes) == ["l7"]
    assert (await inbox.status("c", lane="unused")).lanes["unused"].state == "idle"
    everything = (await inbox.status("c")).lanes
    assert list(everything) == ["main", *sorted(f"l{n}" for n in range(600))]
    assert {each.turn.state for name, each in everything.items() if name != "main"} == {"completed"}


async def test_a_control_in_a_small_conversation_shows_every_lane(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "hi", lane="idle"))
    assert list((await inbox.stop("c")).lanes) == ["main", "idle"]


async def test_lists_and_opening_cost_a_page_among_many_waiting_conversations(rig):
    inbox = await rig.open(echo, LATER)
    await inbox.set_policy("idle", window=1)
    ids = [f"{'rare' if n % 700 == 0 else 'common'}{n}" for n in range(2200)]
    for start in range(0, len(ids), 550):
        await asyncio.gather(*(inbox.send(id, "hi") for id in ids[start : start + 550]))
        await rig.clock.settle()
    for query in (
        {},
        {"state": "waiting"},
        {"state": "idle"},
        {"state": "blocked"},
        {"prefix": "rare"},
    ):
        loaded, _ = await cost(rig, inbox.conversations(limit=10, **query))
        assert loaded.rows < 30, query
    for prefix in ("common", "common1", "rare", ""):
        listed, after = [], None
        while page := await inbox.conversations(
            prefix=prefix, state="waiting", after=after, limit=900
        ):
            listed += page.items
            if (after := page.next) is None:
                break
        assert sorted(each.id for each in listed) == sorted(
            id for id in ids if id.startswith(prefix)
        )
        assert listed == sorted(listed, key=lambda each: (each.updated, each.id), reverse=True)

    await rig.shut(inbox)
    await rig.open(echo, LATER)
    await asyncio.sleep(2)
    assert total(rig.faults.loaded).rows < 100


async def test_a_cut_turn_with_large_steps_leaves_a_bounded_partial(rig, agent):
    async def work(turn):
        for n in range(12):
            await turn.step(
                f"read {n}", lambda n=n: asyncio.sleep(0, "x" * (3 * MIB if n < 11 else 9)), n
            )

    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).do(work)
    await inbox.stop("c")
    await say(inbox, "b")
    loaded, written = await cost(rig, agent.next())
    assert loaded.size < 7 * MIB and written.size < 7 * MIB
    (partial,) = [item for item in (await inbox.transcript("c")).items if item.kind == "partial"]
    kept = [
        (s["input"], len(s["result"] or ""), s.get("clipped", False)) for s in partial.data["steps"]
    ]
    assert kept == [
        (0, 3 * MIB, False),
        (1, 3 * MIB, False),
        *((n, 0, True) for n in range(2, 11)),
        (11, 9, False),
    ]


async def test_a_partial_lists_the_first_and_last_of_very_many_steps(rig, agent):
    async def work(turn):
        await asyncio.gather(*(turn.step(str(n), lambda: asyncio.sleep(0)) for n in range(1100)))

    inbox = await rig.open(agent)
    await say(inbox, "a")
    await (await agent.next()).do(work)
    await inbox.stop("c")
    await say(inbox, "b")
    (*_, partial) = await (await agent.next()).do(lambda turn: turn.history())
    assert [int(step["name"]) for step in partial.data["steps"]] == [
        *range(900),
        *range(1000, 1100),
    ]
    assert partial.data["clipped"]


async def test_a_large_input_and_result_come_back_whole_and_go_with_their_step(rig, agent, rows):
    large = {"text": "é" * 50_000}

    async def work(turn):
        return await turn.step("read", lambda: asyncio.sleep(0, [large, turn.attempt]), large)

    inbox = await rig.open(agent, retention=3600, lease=86_400)
    await say(inbox, "a")
    first = await agent.next()
    await first.do(work)
    await first.end(ValueError())
    second = await agent.next()
    assert await second.do(work) == [large, 1]
    await second.end()
    assert rows.count("payloads") == 2
    rig.clock.set_by(4000)
    await asyncio.sleep(40)
    assert rows.count("payloads") == rows.count("steps") == 0


@pytest.mark.parametrize(
    "db", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)
async def test_a_watcher_on_another_worker_reads_only_the_new_text(rig, agent):
    worker = await rig.open(agent)
    watching, faults = await rig.open(deliver=None), rig.faults
    await say(worker, "a")
    attempt, text = await agent.next(), ""
    async with watching.updates("c") as watcher:
        for n in range(40):
            await attempt.stream(f"{n:04}" * 500)
            while len(text) < 2000 * (n + 1):
                delta = await anext(watcher)
                text = text[: delta.offset] + delta.text
    assert text == "".join(f"{n:04}" * 500 for n in range(40))
    assert total(faults.loaded).size < 4 * len(text)


async def test_a_turn_folds_only_so_many_and_the_next_takes_the_rest(rig, agent, monkeypatch):
    monkeypatch.setattr(running, "FOLDED_ENTRIES", 3)
    inbox = await rig.open(agent)
    await say(inbox, "a")
    attempt = await agent.next()
    for texts, folded in [("bc", ["b", "c"]), ("d", [])]:
        await say(inbox, *texts)
        assert await attempt.fold() == folded
    await attempt.end()
    assert (await agent.next()).texts == ["d"]


async def test_a_changed_policy_reaches_every_conversation_although_a_crash_cuts_that(
    rig, monkeypatch
):
    inbox = await rig.open(echo, LATER)
    await asyncio.gather(*(inbox.send(f"c{n}", "hi") for n in range(300)))
    await rig.shut(inbox)
    with monkeypatch.context() as patch:
        patch.setattr(Recoverer, "resettle", forever)
        await rig.crash(await rig.open(echo, Policy(window=0)))
    await rig.open(agent := Puppet(echo), Policy(window=0))
    await asyncio.sleep(1)
    assert len(agent.attempts) == 300
