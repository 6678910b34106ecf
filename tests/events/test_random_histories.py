"""Random pushes, renders, stops and crashes, judged only by receipts and the transcript."""

import asyncio
import random
from collections import defaultdict

import pytest

from tests.events.source import Source

KEYS, LANES = "abc", ("main", "main", "side")


class History:
    """Each occurrence's text is its id, and a render lists the ids of its notices."""

    def __init__(self, source: Source, dice: random.Random) -> None:
        self.source, self.dice = source, dice
        self.versions: dict[str, list[str]] = defaultdict(list)
        self.withdrawn: set[str] = set()
        self.notices: set[str] = set()
        self.deferred: set[str] = set()

    async def read(self) -> list[str]:
        return [id for text in await self.source.seen() for id in text.split()]

    async def occur(self, id: str) -> None:
        dice, key = self.dice, self.dice.choice(KEYS)
        where = {"lane": dice.choice(LANES), "wake": dice.random() < 0.7}
        kind = dice.choice(["push", "defer", "defer", "retract"])
        more = {} if kind == "retract" else {"id": id, "initial": True}
        outcome = await getattr(self.source, kind)(id, key, **where, **more)
        read = set(await self.read())
        unread = [version for version in self.versions[key] if version not in read]
        if kind == "defer":
            self.deferred.add(id)
            unread = [version for version in unread if version not in self.deferred]
        self.withdrawn.update(unread)
        if kind != "retract":
            self.versions[key].append(id)
        elif outcome == "noted":
            self.notices.add(id)
        else:
            assert not read & {*self.versions[key]}, "retracted, although a version was read"
            self.withdrawn.add(id)

    async def answer(self) -> None:
        for render in self.source.renders:
            if not render.result.done() and self.dice.random() < 0.6:
                await render.answer(" ".join(notice["eventId"] for notice in render.notices))

    async def step(self, number: int) -> None:
        source, roll = self.source, self.dice.random()
        if roll < 0.5:
            await self.occur(f"v{number}")
        elif roll < 0.65:
            await self.answer()
        elif roll < 0.87:
            await asyncio.sleep(self.dice.choice([0.5, 1.6, 1.6, 5.1]))
        elif roll < 0.93:
            await source.inbox.send("c", "hi", lane=self.dice.choice(LANES))
        elif roll < 0.98:
            await source.inbox.stop("c", queue="discard")
        else:
            await source.rig.crash(source.inbox)
            await source.open()
        await source.rig.clock.settle()


@pytest.mark.parametrize("seed", range(2))
async def test_nothing_withdrawn_is_read_and_nothing_else_is_lost(source, seed, caplog):
    history = History(source, random.Random(seed))
    await source.inbox.set_policy("c", follow=True)
    for number in range(150):
        await history.step(number)
    for lane in LANES * 2:
        await source.inbox.send("c", "hi", lane=lane)
        await source.turns(7)
    read = await history.read()
    assert len(read) == len(set(read))
    assert not history.withdrawn & set(read)
    newest = {versions[-1] for versions in history.versions.values()} - history.withdrawn
    assert set(read) >= history.notices | newest
    assert [lane.events for lane in (await source.inbox.status("c")).lanes.values()] == [0, 0]
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
