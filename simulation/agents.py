"""The user's own code: an agent that fails, hangs and asks, a renderer and a receiver."""

import asyncio
from contextlib import suppress
from random import Random
from typing import Any, cast

from simulation import ledger as books
from simulation.damage import PADDING
from simulation.history import check_history, summary_text
from simulation.ledger import Ledger, Promise
from simulation.surfaces import check_items
from simulation.weather import HELPER, VICTIM, Weather
from turnlane import (
    Invalid,
    NoAnswer,
    NotDone,
    Outgoing,
    QueueFull,
    Reply,
    RetryLater,
    Stale,
    Turn,
    Uncertain,
    Undeliverable,
)
from turnlane.core.types import Audience, IfUncertain, Message

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise

#: A step's name says what it does when uncertain, so that every attempt says the same.
STEPS: dict[str, IfUncertain | None] = {
    "look up": "rerun",
    "post": "raise",
    "charge": "block",
    "mail": None,
}


class Trouble(Exception):
    """A failure that the simulator chose."""


class Agents:
    """Shared by every worker of a run. Once the weather is calm, they all behave."""

    def __init__(self, ledger: Ledger, weather: Weather, random: Random) -> None:
        self.ledger, self.weather, self.random = ledger, weather, random
        self.check = ledger.check
        self.calmed = asyncio.Event()

    def _trouble(self, share: float = 1.0) -> bool:
        return not self.weather.calm and self.random.random() < self.weather.agent_trouble * share

    def _padding(self, turn: Turn) -> str:
        """Now and then, enough to make what the victim writes too large for the disk."""
        strikes = turn.conversation == VICTIM and self.random.random() < self.weather.oversize
        return PADDING * strikes

    async def _think(self) -> None:
        if self.random.random() < 0.6:
            await asyncio.sleep(self.random.expovariate(0.5 / self.weather.pause))

    async def agent(self, turn: Turn) -> Reply | None:
        chat = self.ledger.conversation(turn.conversation)
        record = chat.turns.get(turn.id)
        if self.ledger.trace:
            self.ledger.trace(f"  agent {chat.id} {turn.id}.{turn.attempt}: {turn.text!r}")
        if record is None or (turn.messages and turn.messages[0].id not in chat.entries):
            self.check(chat.deletions, KEPT, "{} began before its start was stored", turn.id)
            return None
        again = turn.attempt in record.launched
        self.check(not again, ONCE, "attempt {} of {} ran twice", turn.attempt, turn.id)
        self.check(turn.attempt <= record.attempt, KEPT, "{} began before it was stored", turn.id)
        record.launched[turn.attempt] = turn.inbox
        self._check_read(record, turn.messages)
        try:
            await self._work(turn, record)
        except Exception as error:
            record.errors[turn.attempt] = type(error)
            raise
        except asyncio.CancelledError:
            if not self._trouble():
                raise
            await self._linger(turn, record)
        return self._reply(turn, record)

    def _reply(self, turn: Turn, record: books.Turn) -> Reply:
        draw, name = self.random.random(), f"{turn.id}.{turn.attempt}"
        text = None if draw < 0.1 else f"reply from {turn.conversation} {name}"
        text = text and text + self._padding(turn)
        record.replies[turn.attempt] = text
        hands_over = draw > 0.85 and not self.weather.calm
        return Reply(text, feedback=f"feedback from {name}" if hands_over else None)

    def _check_read(self, record: books.Turn, messages: list[Message]) -> None:
        seen, read = [each.text for each in messages], [each.text for each in record.entries]
        self.check(seen == read, FIXED, "{} read {}, and the agent sees {}", record.id, read, seen)

    async def _work(self, turn: Turn, record: books.Turn) -> None:
        names = self.random.sample(list(STEPS), len(STEPS))
        questions = self.random.sample(range(3), 3)
        if self.ledger.conversation(turn.conversation).rewinds and self.random.random() < 0.3:
            await self._remember(turn, record)
        for _ in range(self.random.randrange(7)):
            await self._think()
            draw = self.random.random()
            self.ledger.calls += draw < 0.95
            if draw < 0.3:
                await turn.fold(None if draw < 0.2 else lambda entry: entry.text[-1] not in "05")
                self._check_read(record, turn.messages)
            elif draw < 0.55:
                await turn.stream("word ")
            elif draw < 0.8 and names:
                await self._step(turn, record, names.pop())
            elif draw < 0.88:
                await self._ask_some(turn, questions)
            elif draw < 0.95:
                await turn.emit("tool", None)
            else:
                await self._remember(turn, record)
        is_job = self.ledger.conversation(turn.conversation).job
        if not is_job:
            await self._schedule(turn, record)
        if not (is_job or self.weather.calm) and self.random.random() < 0.005:
            self.ledger.calls += 1
            record.has_escalated = True
            await turn.escalate("Help.")
        if self.random.random() < self.weather.jobs:
            self.ledger.calls += 1
            await self._delegate(turn)
        if self._trouble():
            await self._misbehave()

    async def _remember(self, turn: Turn, record: books.Turn) -> None:
        """Read the history, and now and then summarise a part of it."""
        chat = self.ledger.conversation(turn.conversation)
        seq, is_whole = chat.seq, self.random.random() < 0.7
        items = await turn.history(10_000 if is_whole else 5, max_bytes=None if is_whole else 60)
        if record.deleted:
            return
        check_items(self.ledger, chat, items)
        if is_whole and seq == chat.seq and chat.carried is None and not chat.damaged:
            check_history(self.ledger, chat, record, items)
        if len(items) > 1 and self.random.random() < 0.4:
            through = self.random.choice(items[1:]).position
            self.ledger.calls += 1
            await self._think()
            with suppress(Stale):
                await turn.compact(summary_text(through), through)

    async def _ask_some(self, turn: Turn, numbers: list[int]) -> None:
        """One question, or now and then two side by side."""
        if len(numbers) > 1 and self.random.random() < 0.2:
            async with asyncio.TaskGroup() as both:
                both.create_task(self._ask(turn, numbers.pop()))
                both.create_task(self._ask(turn, numbers.pop()))
        elif numbers:
            await self._ask(turn, numbers.pop())

    async def _misbehave(self) -> None:
        draw = self.random.random()
        if draw < 0.25:
            await self.calmed.wait()
        elif draw < 0.35:
            await asyncio.sleep(2 * self.weather.lease)
        elif draw < 0.55:
            raise RetryLater(self.random.choice([0, 2, 70]))
        else:
            raise Trouble

    async def _linger(self, turn: Turn, record: books.Turn) -> None:
        """Swallow the cancellation, perhaps past the grace period, and then try to go on."""
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(self.random.random() * 2 * self.weather.grace)
        with suppress(Exception):
            self.ledger.calls += 1
            await turn.fold()

    async def _step(self, turn: Turn, record: books.Turn, name: str) -> None:
        step = record.steps.setdefault(name, books.Step())
        ended = turn.attempt != record.attempt or record.state != "running"

        async def effect() -> str:
            self.check(not ended, ONCE, "an ended attempt of {} began {!r}", turn.id, name)
            if STEPS[name] != "rerun":
                record.shown = f"the step {name!r}"
            # A worker that was frozen between storing an intent and acting on it acts late.
            if turn.attempt == record.attempt and record.state == "running":
                allowed = step.may_run or (STEPS[name] == "rerun" and step.result is None)
                self.check(allowed, ONCE, "the step {!r} of {} ran twice", name, turn.id)
                step.may_run = False
            step.results.append(result := self.ledger.name("result ") + self._padding(turn))
            await self._think()
            if self._trouble(0.3):
                step.may_run = step.may_run or step.results[-1] == result
                raise NotDone
            if self._trouble(0.3):
                raise Trouble
            return result

        try:
            result = cast(str, await turn.step(name, effect, input=1, if_uncertain=STEPS[name]))
        except Uncertain:
            if self._trouble():
                raise
            return
        self.check(result in [*step.results, "by hand"], KEPT, "{!r} was made up", result)
        if turn.attempt == record.attempt and record.state == "running":
            same = step.result in (None, result)
            self.check(same, FIXED, "{!r} gave {!r}, then {!r}", name, step.result, result)
            step.result = result

    async def _ask(self, turn: Turn, number: int) -> None:
        """An attempt asks each text once at most, so a text stands for one question of the turn."""
        audience: Audience = "operator" if number == 2 else "person"
        text = f"{turn.messages[0].id} question {number} for the {audience}?"
        timeout = self.random.choice([0.5, 5, 60, None])
        try:
            async with asyncio.timeout(self.random.choice([2, None, None, None])):
                answer = await turn.ask("q", text, timeout=timeout, audience=audience)
        except (NoAnswer, TimeoutError):
            if self._trouble():
                raise
        else:
            self.check(answer == f"yes to {text}", ONCE, "{!r} answered {!r}", answer, text)

    async def _schedule(self, turn: Turn, record: books.Turn) -> None:
        """Now and then set a timer. A later attempt sets the same one, as a real agent's would."""
        names = [f"{kind} {turn.id}" for kind in ("once", "nudge")]
        earlier = [name for name in names if name in record.done]
        if not earlier and (self.weather.calm or self.random.random() >= self.weather.timers):
            return
        self.ledger.calls += 1
        name = self.random.choice(earlier or names)
        after, unless = self.random.choice([0, 1, 20]), name.startswith("nudge")
        await turn.schedule(name, f"timer {name}", after=after, unless_message=unless)

    async def _delegate(self, turn: Turn) -> None:
        """Start a job, or join one: its own, or one that any other turn has started."""
        chat = self.ledger.conversation(turn.conversation)
        id = self.random.choice([None, None, *list(chat.jobs)[-2:]])
        if id is None and not self.weather.calm:
            with suppress(Invalid, QueueFull):
                name, agent = f"job {self.random.randrange(2)}", self.random.choice([None, HELPER])
                id = (await turn.spawn(name, "task", agent=agent)).id
        if (job := chat.jobs.get(id or "")) and self.random.random() < 0.6:
            job.is_joined = True
            result = await turn.join(job.id)
            is_erased = self.ledger.conversation(job.id).deletions
            true = result.outcome == job.outcome and (is_erased or result.text == (job.reply or ""))
            self.check(true, WAITS, "joining {} gave {}", job.id, result)
            left = job.event and job.event.state in books.UNREAD
            self.check(not left, WAITS, "{} was joined, and its event is still to come", job.id)

    async def render(self, key: str, notices: list[Any], dropped: int) -> str | None:
        entry = self.ledger.entries[notices[-1]["data"]]
        entry.renders += 1
        self.check(entry.renders == 1, ONCE, "{} was asked to render twice", entry.name)
        await self._think()
        if self._trouble():
            await asyncio.sleep(self.random.choice([0, 4, 7]))
            if self.random.random() < 0.5:
                raise Trouble
        return None if self.random.random() < 0.1 else f"{entry.name} rendered"

    async def deliver(self, outgoing: Outgoing) -> None:
        id, text = outgoing.id, outgoing.text
        if id in self.ledger.outgoing:
            same = self.ledger.outgoing[id] == text
            self.check(same, ONCE, "the outbox id {} was used for two texts", id)
        self.ledger.outgoing[id] = text
        self.check("for the operator" not in text, WAITS, "{!r} went to the person", text)
        if self.weather.calm or self.random.random() >= self.weather.delivery_trouble:
            self.ledger.accepted.add(id)
            return
        await self._think()
        draw = self.random.random()
        if draw < 0.2:
            self.ledger.accepted.add(id)
            raise Undeliverable("refused")
        if draw < 0.4:
            await outgoing.save(outgoing.attempt)
        elif draw < 0.45:
            await self.calmed.wait()
        raise RetryLater(3) if draw > 0.8 else Trouble()
