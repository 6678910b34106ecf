"""The callers. Each owns one lane, and writes down only what it was told."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import suppress
from typing import Any

from torture import head_start, waiting
from torture.evidence import Entry
from torture.fleet import Fleet
from torture.journal import Journal, Line
from turnlane import (
    AlreadyRead,
    NotFound,
    NotResumable,
    QueueFull,
    RecoveryRequired,
    Stale,
    StoreUnavailable,
)

SOURCE = "torture"


class Caller:
    """Sends, edits, withdraws, pushes, replaces and retracts in an unattended lane."""

    def __init__(self, fleet: Fleet, conversation: str, lane: str) -> None:
        self.entries: list[Entry] = []
        self.acknowledged: Counter[str] = Counter()
        self._fleet, self.conversation, self._lane = fleet, conversation, lane
        self._numbers = itertools.count(1)

    async def run(self, enough: asyncio.Event) -> None:
        while not enough.is_set():
            await random.choice([self._message, self._message, self._event])()
            await asyncio.sleep(random.uniform(0, 0.4))

    def _new_entry(self) -> Entry:
        rank = next(self._numbers)
        name = f"{self.conversation}.{self._lane}.{rank}"
        self.entries.append(Entry(name, self.conversation, self._lane, rank, {name}))
        return self.entries[-1]

    async def _command(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        answer = await self._fleet.call(method, self.conversation, *arguments, **keywords)
        self.acknowledged[method] += 1
        return answer

    async def _message(self) -> None:
        entry = self._new_entry()
        while True:
            try:
                await self._command("send", entry.name, id=entry.name, lane=self._lane)
                break
            except (QueueFull, RecoveryRequired):
                await self._refused()
        # Half of these race the turn that would read the message.
        await asyncio.sleep(random.uniform(0, 0.03))
        try:
            match random.randrange(6):
                case 0:
                    await self._edit(entry)
                case 1:
                    await self._command("withdraw", entry.name)
                    entry.gone = True
                case 2:
                    again = await self._command("send", entry.name, id=entry.name, lane=self._lane)
                    entry.forgotten = not again["duplicate"]
        except AlreadyRead:
            pass
        except (NotFound, QueueFull, RecoveryRequired):
            entry.forgotten = True

    async def _until_idle(self) -> Any:
        """Returns the lane's status, once it has answered everything."""
        while True:
            lane = (await self._fleet.call("status", self.conversation))["lanes"][self._lane]
            if lane["state"] == "idle" and not lane["queue"]:
                return lane
            await asyncio.sleep(0.05)

    async def _refused(self) -> None:
        await asyncio.sleep(0.2)

    async def _edit(self, entry: Entry) -> None:
        text = f"{entry.name} edited"
        while True:
            try:
                await self._fleet.call_once("edit", self.conversation, entry.name, text)
                break
            except StoreUnavailable:
                entry.texts.add(text)
        entry.texts = {text}
        self.acknowledged["edit"] += 1

    async def _event(self) -> None:
        first = self._new_entry()
        subject = {"key": first.name, "lane": self._lane}
        await self._command("push", SOURCE, first.name, first.name, initial=True, **subject)
        await asyncio.sleep(random.uniform(0, 0.03))
        match random.randrange(3):
            case 0:
                second = self._new_entry()
                receipt = await self._command("push", SOURCE, second.name, second.name, **subject)
                first.gone = receipt["outcome"] == "replaced"
            case 1:
                receipt = await self._command("retract", SOURCE, f"{first.name}!", **subject)
                first.gone = receipt["outcome"] == "retracted"


class EarlyCaller(Caller):
    """Sends bursts to an idle lane with a head start, at least until one has ended an attempt."""

    def __init__(self, fleet: Fleet, conversation: str, journal: Journal) -> None:
        super().__init__(fleet, conversation, "main")
        self._journal = journal

    async def run(self, enough: asyncio.Event) -> None:
        await self._command("set_policy", head_start=True, window=head_start.WINDOW_S, max_wait=2)
        while not (enough.is_set() and any(x.kind == "cancelled" for x in self._journal.lines())):
            for _ in range(random.randint(2, 4)):
                await self._message()
                # Some follow at once, and some race the close of the window.
                await asyncio.sleep(head_start.WINDOW_S * random.choice([0, 0, random.random()]))
            await self._until_idle()


class Person(Caller):
    """Writes to an attended lane, and after a kill resolves, resumes and releases."""

    def __init__(self, fleet: Fleet, conversation: str, journal: Journal) -> None:
        super().__init__(fleet, conversation, "main")
        self._journal = journal

    async def run(self, enough: asyncio.Event) -> None:
        await self._command("set_policy", preset="attended")
        while not enough.is_set():
            for _ in range(random.randint(1, 4)):
                await self._message()
                self.entries[-1].rank = None
            await self.tend()
            await asyncio.sleep(random.uniform(0, 0.4))

    async def _refused(self) -> None:
        await self.tend()
        await asyncio.sleep(0.05)

    async def tend(self) -> None:
        """Take the one action that the lane's status asks for, if any."""
        lane = (await self._fleet.call("status", self.conversation))["lanes"]["main"]
        held = tuple(entry["text"] for entry in lane["queue"] if entry["state"] == "held")
        self._journal.add(Line("held", self.conversation, "main", texts=held))
        # A repeat is refused if the first try, whose answer was lost, has worked.
        with suppress(Stale, NotFound, NotResumable, RecoveryRequired):
            if lane["uncertain"]:
                await self._resolve(lane["uncertain"][0]["id"], lane["turn"]["id"])
            elif lane["state"] == "interrupted":
                await self._command("resume")
            elif lane["state"] == "idle" and held:
                self._journal.add(Line("releasing", self.conversation, "main"))
                await self._command("release")

    async def _resolve(self, step: str, turn: str) -> None:
        """Look at the world, as an operator would, to see whether the step had its effect."""
        wanted = "effect", self.conversation, turn
        for line in reversed(self._journal.lines()):
            if (line.kind, line.conversation, line.turn) == wanted:
                await self._command("resolve", step, "done", result=str(line.attempt))
                return
        await self._command("resolve", step, "not_done")


class Waiter(Caller):
    """Makes requests, and is in no hurry to answer their questions."""

    def __init__(self, fleet: Fleet, conversation: str, journal: Journal) -> None:
        super().__init__(fleet, conversation, "main")
        self.requests: list[str] = []
        self._journal = journal

    async def run(self, enough: asyncio.Event) -> None:
        await self._command("set_policy", agent=waiting.AGENT, capacity=2)
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count(1)):
            name = f"{self.conversation}.{number}"
            with suppress(QueueFull):
                await self._command("send", f"{name} {random.choice(waiting.KINDS)}", id=name)
                self.requests.append(name)
            await self.tend(eagerness=0.4)
            await asyncio.sleep(random.uniform(0, 0.4))

    async def tend(self, eagerness: float = 1.0) -> None:
        status = await self._fleet.call("status", self.conversation)
        for question in status["lanes"]["main"]["questions"]:
            seen = (question["text"], question["id"], question["due"])
            self._journal.add(Line("asked", self.conversation, "main", texts=seen))
            # A repeat is refused if the first try, whose answer was lost, has worked.
            with suppress(Stale, NotFound):
                if random.random() < eagerness:
                    await self._command("answer", question["id"], f"{question['text']} done")
