"""Whatever came before, the provider accepts the next request."""

import asyncio
import os
import random
from contextlib import suppress
from itertools import count

import pytest

from tests.adapters.script import (
    STACKS,
    End,
    Refuse,
    Script,
    Think,
    Use,
    build,
    chat,
    lane,
    until,
)
from turnlane import Stale

SEEDS = int(os.environ.get("TURNLANE_TEST_SEEDS", len(STACKS)))
TURNS = 16
TEXTS = ["Some words.", " ", "", "\n\n", "half \ud83d", "long " * 150]
ARGUMENTS = [{"text": "a"}, {"text": "b" * 900}, {}, "", '{"text": "cu', "7", {"text": 7}]
ENDS = [End("cut"), End("refused"), End("early"), End("hang up"), Refuse(503), Refuse(418)]


class Chaos:
    """A model, a tool and a person who each do anything."""

    def __init__(self, seed):
        self.random, self._ids = random.Random(seed), count()
        self.inbox, self.is_calm, self.is_stuck = None, False, False

    def respond(self, request):
        pick, maybe = self.random.choice, self._maybe
        if self.is_calm:
            return "ok"
        parts = maybe(0.4, Think(pick(TEXTS))) + maybe(0.7, pick(TEXTS))
        for _ in range(pick([0, 0, 0, 1, 1, 2])):
            name = pick(["write", "write", "write", "unknown"])
            parts.append(Use(name, f"call{next(self._ids)}", pick(ARGUMENTS)))
        return parts + maybe(0.25, self._meddle) + maybe(0.25, pick(ENDS))

    async def write(self, text: str = "") -> str:
        for act in self._maybe(0.2, self._meddle):
            await act()
        return self.random.choice(["", "done", "result " * 300])

    async def _meddle(self):
        if self.random.random() < 0.5:
            await self.inbox.send("c", "folded")
        else:
            self.is_stuck = True
            await asyncio.Event().wait()

    def _maybe(self, chance, part):
        return [part] if self.random.random() < chance else []


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_next_request_is_accepted(serve, seed):
    chaos = Chaos(seed)
    script, stack = Script(lambda r: chaos.respond(r), context_tokens=1500), STACKS[seed % 8]
    pick = chaos.random.choice

    async def write(text: str = "") -> str:
        return await chaos.write(text)

    async def deploy(stack):
        summarise = pick([True, False])
        agent = build(stack, script, write, context_tokens=pick([1200, 9000]), summarise=summarise)
        chaos.inbox = await serve(agent, grace=0)
        return chaos.inbox

    async def paused():
        now = await lane(inbox)
        return (
            chaos.is_stuck or now.state not in ("running", "waiting") or now.waiting_for == "retry"
        )

    inbox = await deploy(stack)
    for _ in range(TURNS):
        await inbox.send("c", pick(["Go on.", "more " * 200]))
        for _ in range(3):
            await until(paused)
            if chaos.is_stuck and pick([True, False]):
                inbox = await deploy(pick([stack, stack, pick(STACKS)]))
            now = (await inbox.stop("c", queue="discard")).lanes["main"]
            chaos.is_stuck = False
            if not (now.state in ("interrupted", "failed") and pick([True, False])):
                break
            await inbox.resume("c")
        await inbox.stop("c", queue="discard")
        chaos.is_stuck = False
        turns = [item.turn for item in (await inbox.transcript("c")).items if item.turn]
        if chaos.random.random() < 0.15:
            with suppress(Stale):
                await inbox.rewind("c", pick(turns[-6:]))
    chaos.is_calm = True
    assert await chat(inbox, "Still there?") == "ok"
    assert script.provider.refused == []
