"""People and sources. Each makes one call, and holds its answer against the ledger."""

import asyncio
from collections.abc import Awaitable, Callable
from random import Random
from typing import Any

from simulation import surfaces
from simulation.history import summary_text
from simulation.ledger import UNREAD, Conversation, Entry, Ledger, Promise
from simulation.weather import RETENTION_S, Weather, policy_fields
from turnlane import Inbox, TurnlaneError
from turnlane.core.types import Message, Resolution, Status

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise

#: Refusals that say nothing of whether the command happened.
UNANSWERED = ("store_unavailable", "shutting_down")

#: How often each of `Caller`'s methods is chosen, before a seed leaves some out.
MIX = {
    "send": 30,
    "repeat": 5,
    "edit": 5,
    "move": 2,
    "withdraw": 4,
    "send_now": 3,
    "stop": 2,
    "resume": 4,
    "release": 2,
    "attend": 4,
    "push": 14,
    "push_again": 3,
    "schedule": 3,
    "unschedule": 0.7,
    "end_job": 0.7,
    "set_policy": 0.5,
    "reset": 0.2,
    "compact": 1,
    "rewind": 3,
    "take_over": 0.4,
    "hand_back": 2,
    "post": 2,
    "dismiss": 0.7,
    "mend_outbox": 0.7,
    "delete": 0.2,
    "look": 1,
    "watch": 0.3,
}

Request = tuple[str, ...]


class Caller:
    """Those who call one process's inbox. If the process dies, their calls never return."""

    def __init__(self, inbox: Inbox, ledger: Ledger, weather: Weather, random: Random) -> None:
        self.inbox, self.ledger, self.weather, self.random = inbox, ledger, weather, random
        self.check = ledger.check
        self._requests: list[Request] = []

    def hang_up(self) -> None:
        """The process has died, so whatever it was asking for can no longer happen."""
        self.ledger.asked.subtract(self._requests)

    async def call(self, method: str, *arguments: Any, asks: list[Request], **keywords: Any) -> Any:
        """The call's result, or else its refusal's code. While it lasts, `asks` are wanted."""
        ledger = self.ledger
        ledger.calls += bool(asks)
        if ledger.trace:
            ledger.trace(f"{(said := f'{method}{arguments} {keywords}')} ...")
        self._requests += asks
        ledger.asked.update(asks)
        function: Callable[..., Awaitable[Any]] = getattr(self.inbox, method)
        try:
            answer = await function(*arguments, **keywords)
        except TurnlaneError as refusal:
            answer = refusal.code
            # After a Delete, a turn's id or a position stands for something else.
            is_fair = (
                method in ("rewind", "compact") and ledger.conversation(arguments[0]).deletions
            )
            self.check(
                answer != "invalid" or is_fair, TRUE, "{} was called invalid: {}", method, refusal
            )
        for request in asks:
            self._requests.remove(request)
            ledger.asked[request] -= 1
        if ledger.trace:
            ledger.trace(f"{said} -> {answer if isinstance(answer, str) else 'ok'}")
        if isinstance(answer, Status):
            surfaces.check_status(ledger, answer)
        return answer

    def _place(self) -> tuple[Conversation, str]:
        id = self.random.choice(self.weather.conversations)
        return self.ledger.conversation(id), self.random.choice(self.weather.lanes)

    def _recent(self, kind: str) -> Entry | None:
        """Mostly one that is unread, and otherwise one of the last few, in whatever state."""
        chat, lane = self._place()
        unread = [entry for entry in chat.lane(lane).unread.values() if entry.kind == kind]
        unread = [entry for entry in unread if "source" not in entry.push]  # a timer's or a job's
        if unread and self.random.random() < 0.7:
            return self.random.choice(unread)
        skip = self.random.randrange(6)
        found = (entry for entry in reversed(self.ledger.entries.values()) if entry.kind == kind)
        return next((entry for n, entry in enumerate(found) if n == skip), None)

    async def send(self, place: tuple[Conversation, str] | None = None) -> None:
        chat, lane = place or self._place()
        await self._send(self.ledger.new_entry("message", chat.id, lane))

    async def repeat(self) -> None:
        entry = self._recent("message")
        if entry and not entry.is_again and self.ledger.age() - entry.born < RETENTION_S / 2:
            await self._send(entry)

    async def _send(self, entry: Entry) -> None:
        name, known, chat = entry.name, entry.state != "unknown", entry.conversation
        mode = self.random.choices([None, "queue", "fold", "now"], [14, 2, 3, 1])[0]
        asks: list[Request] = [("unpause", chat, entry.lane)]
        sent = await self.call("send", chat, name, id=name, lane=entry.lane, mode=mode, asks=asks)
        if self.ledger.age() - entry.born >= RETENTION_S or sent in UNANSWERED:
            return
        if isinstance(sent, Message):
            self.check(entry.state != "unknown", KEPT, "{} was acknowledged, not stored", name)
            self.check(sent.duplicate or not known, ONCE, "the repeat of {} was called new", name)
        else:
            fair = entry.state == "deleted" if sent == "stale" else not known
            self.check(fair and sent != "id_conflict", ONCE, "{} was refused as {}", name, sent)

    async def _control(self, method: str, entry: Entry, **keywords: Any) -> bool:
        """Change an unread message. True if that was acknowledged; a refusal must be true."""
        was, chat = entry.state, entry.conversation
        asks: list[Request] = [(method, entry.name)]
        asks += [("unpause", chat, entry.lane)] if method == "send_now" else []
        answer = await self.call(method, chat, entry.name, asks=asks, **keywords)
        is_gone = entry.state == "deleted" or self.ledger.entries[entry.name] is not entry
        if is_gone or answer in (*UNANSWERED, "recovery_required"):
            return False
        if isinstance(answer, Message):
            self.check(was != "read", FIXED, "{} of the read {} was accepted", method, entry.name)
            return True
        states = {"already_read": entry.state == "read", "stale": entry.state == "withdrawn"}
        fair = states.get(answer, was == "unknown") or keywords.get("before")
        self.check(fair, TRUE, "{} of {}, which is {}: {}", method, entry.name, entry.state, answer)
        return False

    async def edit(self) -> None:
        entry = self._recent("message")
        if entry and entry.name not in self.ledger.edits:
            text = self.ledger.edits[entry.name] = self.ledger.name(f"{entry.name} edit ")
            if await self._control("edit", entry, text=text):
                self.check(entry.text == text, KEPT, "the edit {!r} was lost", text)
            del self.ledger.edits[entry.name]

    async def move(self) -> None:
        if entry := self._recent("message"):
            lane = self.ledger.conversation(entry.conversation).lane(entry.lane)
            before = self.random.choice([None, *(other.id for other in lane.messages(*UNREAD))])
            await self._control("move", entry, before=before)

    async def withdraw(self) -> None:
        entry = self._recent("message")
        if entry and await self._control("withdraw", entry):
            self.check(entry.state == "withdrawn", KEPT, "{} is not withdrawn", entry.name)

    async def send_now(self) -> None:
        if entry := self._recent("message"):
            await self._control("send_now", entry)

    async def _changes(self, entries: list[Entry], call: Awaitable[Any], promise: Promise) -> Any:
        """Once `call` is acknowledged, none of `entries` may be as it was."""
        versions = [entry.version for entry in entries]
        answer = await call
        if not isinstance(answer, str):
            for entry, version in zip(entries, versions, strict=True):
                self.check(entry.version != version, promise, "{} was left as it was", entry.name)
        return answer

    async def stop(self) -> None:
        chat, name = self._place()
        lane, queue = chat.lane(name), self.random.choice(["hold", "hold", "keep", "discard"])
        turn = lane.turn.id if lane.turn and self.random.random() < 0.3 else None
        states = {"hold": ("queued",), "keep": (), "discard": UNREAD}[queue]
        asks: list[Request] = [(queue, chat.id), ("stop", chat.id)]
        for job in chat.jobs.values():
            job.may_be_quiet = job.may_be_cancelled = True
        call = self.call("stop", chat.id, lane=name, turn=turn, queue=queue, asks=asks)
        await self._changes([] if turn or chat.damaged else lane.messages(*states), call, HELD)

    async def resume(self, place: tuple[Conversation, str] | None = None) -> Any:
        chat, lane = place or self._place()
        asks: list[Request] = [("resume", chat.id, lane), ("unpause", chat.id, lane)]
        asks.append(("resume jobs", chat.id))
        return await self.call("resume", chat.id, lane=lane, asks=asks)

    async def release(self, place: tuple[Conversation, str] | None = None) -> Any:
        chat, lane = place or self._place()
        asks: list[Request] = [("release", chat.id, lane), ("unpause", chat.id, lane)]
        call = self.call("release", chat.id, lane=lane, asks=asks)
        return await self._changes(chat.lane(lane).messages("held"), call, MOVING)

    async def attend(self, chat: Conversation | None = None) -> None:
        """Look at the status, and answer or resolve whatever it shows."""
        chat = chat or self._place()[0]
        id, wanted = chat.id, any(lane.questions or lane.paused for lane in chat.lanes.values())
        if not (wanted or chat.jobs):
            return
        status = await self.call("status", id, asks=[])
        for lane in status.lanes.values() if isinstance(status, Status) else ():
            for question in lane.questions:
                asks: list[Request] = [("answer", chat.root.id, question.id)]
                await self.call(
                    "answer", chat.root.id, question.id, f"yes to {question.text}", asks=asks
                )
            for step in lane.uncertain:
                outcome: Resolution = self.random.choice(["done", "not_done", "unknown"])
                asks = [("resolve", id, step.id, outcome)]
                result = "by hand" if outcome == "done" else None
                await self.call("resolve", chat.root.id, step.id, outcome, result=result, asks=asks)

    async def push(self) -> None:
        chat, lane = self._place()
        entry, draw = self.ledger.new_entry("event", chat.id, lane), self.random.random()
        entry.push = {"wake": self.random.random() < 0.7, "lane": lane}
        if draw < 0.2:
            entry.push |= {"key": entry.name, "initial": True}
        elif draw < 0.8 and (earlier := self._recent("event")) and "key" in earlier.push:
            entry.conversation, entry.push["key"] = earlier.conversation, earlier.push["key"]
            entry.push |= {"retract": True} if draw < 0.35 else {}
        if "key" in entry.push and "retract" not in entry.push and self.random.random() < 0.4:
            entry.push |= {"deferred": True, "data": entry.name}
        await self._push(entry, fresh=True)

    async def push_again(self) -> None:
        entry = self._recent("event")
        if entry and self.ledger.age() - entry.born < RETENTION_S / 2:
            await self._push(entry, fresh=False)

    async def _push(self, entry: Entry, *, fresh: bool) -> None:
        options, name = dict(entry.push), entry.name
        method, key = "retract" if options.pop("retract", False) else "push", options.get("key")
        chat = self.ledger.conversation(entry.conversation)
        versions = [v for v in self.ledger.subjects.get(key or "", ()) if v.state != "unknown"]
        if fresh and key and method == "push":
            self.ledger.subjects.setdefault(key, []).append(entry)
        was_read = any(version.state == "read" for version in versions)
        asks: list[Request] = [("push", key or "")]
        receipt = await self.call(method, chat.id, "feed", name, text=name, asks=asks, **options)
        if isinstance(receipt, str) or self.ledger.age() - entry.born >= RETENTION_S:
            return
        outcome = receipt.outcome
        self.check(entry.outcome in (None, outcome), ONCE, "{} got two outcomes", name)
        entry.outcome = outcome
        stored = entry.state != "unknown"
        # A Delete leaves its subjects closed, so that a late edit brings nothing back.
        owed = outcome not in ("retracted", "consumed") and not (key and chat.deletions)
        self.check(stored or not owed, KEPT, "{} was {}, and not stored", name, outcome)
        if fresh and self.ledger.age() < RETENTION_S:
            traceless = outcome == "retracted"
            self.check(not (was_read and traceless), FIXED, "{} retracted what was read", name)
        for version in versions if fresh and not options.get("deferred") else ():
            self.check(version.state != "queued", FIXED, "{} left {} unread", name, version.name)

    async def schedule(self) -> None:
        chat, lane = self._place()
        name = self.random.choice(["once", "once", "nudge", "rule"])
        when: dict[str, Any] = {"after": self.random.choice([0, 0.5, 3, 20])}
        when = {"cron": "* * * * *"} if name == "rule" else when
        when |= {"lane": lane, "unless_message": name == "nudge"}
        before, seq = chat.timers.get(name), chat.seq
        timer = await self.call("schedule", chat.id, name, f"timer {name}", asks=[("set",)], **when)
        stored = chat.seq != seq and (before is None or chat.timers.get(name) is not before)
        self.check(isinstance(timer, str) or stored, KEPT, "the timer {!r} was not set", name)

    async def unschedule(self, timer: tuple[Conversation, str] | None = None) -> None:
        chat = self._place()[0]
        chat, name = timer or (chat, self.random.choice([*chat.timers, "once"]))
        before = chat.timers.get(name)
        if not await self.call("unschedule", chat.id, name, asks=[("unschedule", chat.id, name)]):
            left = before and before is chat.timers.get(name) and (before.due or before.is_unread)
            self.check(not left, WAITS, "the timer {!r} was not cancelled", name)

    async def end_job(self) -> None:
        """Cancel one from its root, or stop or delete its own conversation."""
        root = chat = self._place()[0]
        while chat.jobs and (chat is root or self.random.random() < 0.5):
            chat = self.ledger.conversation(self.random.choice(list(chat.jobs)[-3:]))
        if chat.job:
            chat.job.may_be_cancelled = True
            method = self.random.choice(["cancel_job", "cancel_job", "stop", "delete"])
            arguments = (root.id, chat.id) if method == "cancel_job" else (chat.id,)
            await self.call(method, *arguments, asks=[(method, chat.id)])

    async def set_policy(self) -> None:
        fields = policy_fields(self.random, 2, self.weather.head_start)
        await self.call("set_policy", self._place()[0].id, asks=[("policy",)], **fields)

    async def reset(self) -> None:
        await self.call("reset", self._place()[0].id, asks=[("reset",)])

    async def compact(self, chat: Conversation | None = None) -> None:
        chat = chat or self._place()[0]
        if positions := sorted(chat.transcript)[-6:]:
            through = self.random.choice(positions)
            asks: list[Request] = [("compact", chat.id)]
            await self.call("compact", chat.id, summary_text(through), through, asks=asks)

    async def rewind(self) -> None:
        """One at a time, so that the ledger can tell what each sends."""
        chats = (self._place()[0] for _ in range(3))
        chat = min(chats, key=lambda each: any(lane.live for lane in each.lanes.values()))
        if self.random.random() < 0.3:
            await self.compact(chat)
        if not chat.turns or self.ledger.asked["rewinding", chat.id]:
            return
        turn = self.random.choice(list(chat.turns.values())[-4:])
        texts = [entry.text for entry in turn.entries if entry.kind == "message"]
        way = self.random.choice(["back", "again", "edit"]) if texts else "back"
        chat.again = {"back": [], "again": texts, "edit": [self.ledger.name("rewrite ")]}[way]
        how = {"again": way == "again", "text": chat.again[0] if way == "edit" else None}
        asks: list[Request] = [("rewinding", chat.id), ("rewind", chat.id, turn.id)]
        asks.append(("unpause", chat.id, turn.lane))
        if turn.state not in ("running", "again"):  # or what it has read may yet grow
            answer = await self.call("rewind", chat.id, turn.id, asks=asks, **how)
            is_whole = turn.is_rewound and not chat.again
            self.check(isinstance(answer, str) or is_whole or turn.deleted, KEPT, "no rewind")

    async def take_over(self) -> None:
        chat, timeout = self._place()[0], self.random.choice([None, 1, 10])
        asks: list[Request] = [("take_over", chat.id), ("stop", chat.id)]
        await self.call("take_over", chat.id, timeout=timeout, asks=asks)

    async def hand_back(self, chat: Conversation | None = None) -> None:
        chat = chat or self._place()[0]
        await self.call("hand_back", chat.id, asks=[("hand_back", chat.id)])

    async def post(self) -> None:
        """One at a time, so that the ledger can tell whose each is. Some are sent twice."""
        through = self._recent("message") if self.random.random() < 0.7 else None
        chat = self.ledger.conversation(through.conversation) if through else self._place()[0]
        if self.ledger.asked["post", chat.id]:
            return
        text, born = self.ledger.name("post"), self.ledger.age()
        asks: list[Request] = [("post", chat.id)]
        chat.posting, chat.repeating = (text, through), None
        for _ in range(self.random.choice([1, 1, 2])):
            if self.ledger.age() - born < RETENTION_S / 2:
                if not chat.posting:
                    chat.repeating = (text, through), born + RETENTION_S
                named = through and through.name
                item = await self.call("post", chat.id, text, id=text, through=named, asks=asks)
                self.check(isinstance(item, str) or not chat.posting, KEPT, "{} is lost", text)

    async def dismiss(self, place: tuple[Conversation, str] | None = None) -> None:
        chat, lane = place or self._place()
        await self.call("dismiss", chat.id, lane=lane, asks=[("dismiss", chat.id)])

    async def mend_outbox(self, chat: Conversation | None = None) -> None:
        chat = chat or self._place()[0]
        page = await self.call("outbox", chat.id, asks=[])
        for row in () if isinstance(page, str) else page.items[:3]:
            method = self.random.choice(["retry_outgoing", "drop_outgoing"])
            await self.call(method, chat.id, row.id, asks=[(method.partition("_")[0], row.id)])

    async def delete(self) -> None:
        id = self._place()[0].id
        await self.call("delete", id, asks=[("delete", id)])

    async def look(self) -> None:
        """Read one conversation on every other surface."""
        chat = self._place()[0]
        deletions = chat.deletions
        page = await self.call("transcript", chat.id, before="end", limit=8, asks=[])
        if not isinstance(page, str) and chat.deletions == deletions:
            surfaces.check_items(self.ledger, chat, page.items)
        page = await self.call("conversations", asks=[])
        for summary in () if isinstance(page, str) else page.items:
            surfaces.check_summary(self.ledger, summary)
        if entry := self._recent("message"):
            await self.look_at(entry)

    async def look_at(self, entry: Entry) -> None:
        chat = self.ledger.conversation(entry.conversation)
        seq, stored = chat.seq, entry.state not in ("unknown", "deleted")
        shown = await self.call("message", chat.id, entry.name, asks=[])
        if chat.seq != seq or shown in UNANSWERED:
            return
        self.check(isinstance(shown, Message) == stored, KEPT, "{} is {}", entry.name, shown)
        if isinstance(shown, Message) and stored:
            surfaces.check_message(self.ledger, entry, shown)

    async def watch(self) -> None:
        """Follow a conversation for a while: each update comes once, in order, as committed."""
        chat = self._place()[0]
        seq, deletions = max(chat.seq - 3, 0), chat.deletions
        try:
            async with asyncio.timeout(5), self.inbox.updates(chat.id, after=seq) as watcher:
                async for update in watcher:
                    if update.type == "reload" or chat.deletions != deletions or deletions:
                        return
                    if update.seq is not None:
                        seq += 1
                        true = update.seq == seq and update.type == chat.log.get(seq)
                        self.check(true, TRUE, "a watcher at {} was given {}", seq, update)
        except (TimeoutError, TurnlaneError):
            return
