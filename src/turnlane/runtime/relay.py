"""Tells other workers of this one's commits, and hears of theirs: by hints, and a slow poll."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from turnlane.core import views
from turnlane.core.batch import Batch
from turnlane.core.command import GLOBAL
from turnlane.core.effects import Answered, End
from turnlane.core.errors import StoreUnavailable
from turnlane.core.limits import to_json
from turnlane.core.records import Conversation
from turnlane.core.state import State
from turnlane.core.tables import CONVERSATIONS, OFFERS, WORKERS
from turnlane.core.workers import lease_key

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

POLL_S = 1.0
#: A commit's `updated` is from when its transaction began, so a poll looks back this far.
LOOK_BACK_S = 5.0


class Hint(msgspec.Struct, omit_defaults=True):
    """What a commit changed. Losing one only makes the other workers slower."""

    worker: str
    changed: list[str] = []
    #: The workers whose attempts have been ended or answered.
    review: list[str] = []
    due: bool = False
    offers: bool = False
    #: A worker has joined or left.
    workers: bool = False


class Relay:
    """Used only on a shared store."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._stirred = asyncio.Event()
        self._changed: set[str] = set()
        self._review = self._offers = False
        self._seqs: dict[str, int] = {}
        self._summarised: dict[str, int] = {}
        self._polled_at: float | None = None

    def hint(self, batch: Batch) -> bytes:
        me, scheduler = self._engine.host.worker, self._engine.scheduler
        # Others pass over the lanes that this batch has locked, even those that it did not start.
        hint = Hint(me, due=scheduler.lanes.backlog and bool(scheduler.lanes.due))
        for state in batch.changed():
            if state.id in (GLOBAL, lease_key(me)):
                hint.workers |= any(table is WORKERS for table, _ in state.changes)
                continue
            hint.changed.append(state.id)
            hint.due |= "waiting" in state.conversation.states or bool(
                state.conversation.outbox_pending
            )
            hint.offers |= bool(state.saved(OFFERS))
            owners = [e.owner for e in state.effects if isinstance(e, End | Answered)]
            hint.review += [owner.worker for owner in owners if owner.worker != me]
        return to_json(hint)

    def hear(self, payload: bytes) -> None:
        try:
            hint = msgspec.json.decode(payload, type=Hint)
        except msgspec.DecodeError:
            return
        engine = self._engine
        if hint.worker == engine.host.worker or not engine.is_open:
            return
        for conversation in hint.changed:
            engine.feed.poke(conversation)
        if hint.due:
            engine.scheduler.ring()
        if hint.workers:
            engine.membership.stir()
        if engine.feed.wants_summaries:
            self._changed.update(hint.changed)
        self._review |= engine.host.worker in hint.review
        self._offers |= hint.offers
        if self._changed or self._review or self._offers:
            self._stirred.set()

    async def follow_hints(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            changed, review, offers = self._changed, self._review, self._offers
            self._changed, self._review, self._offers = set(), False, False
            try:
                if review:
                    await self._engine.attempts.review()
                if offers:
                    await self._engine.renders.take_offers()
                for conversation in await self._load(changed):
                    self._summarised[conversation.id] = conversation.seq
                    self._engine.feed.summarise(views.summary(conversation))
            except StoreUnavailable:
                continue  # the poll does all of this too

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            try:
                await self._poll_once()
            except StoreUnavailable:
                continue

    async def _poll_once(self) -> None:
        engine = self._engine
        engine.scheduler.ring()
        if engine.attempts.agent:
            await engine.attempts.review()
        await engine.renders.take_offers()
        watched = await self._load(engine.feed.watched)
        for conversation in watched:
            streaming = "running" in conversation.states
            if streaming or conversation.seq != self._seqs.get(conversation.id):
                engine.feed.poke(conversation.id)
        self._seqs = {conversation.id: conversation.seq for conversation in watched}
        if engine.feed.wants_summaries:
            await self._poll_summaries()
        else:
            self._polled_at, self._summarised = None, {}

    async def _poll_summaries(self) -> None:
        now = await self._engine.read(GLOBAL, lambda state: state.now)
        since = min(self._polled_at or now - POLL_S, now) - LOOK_BACK_S
        rows = await self._engine.query("changed_conversations", since)
        changed = [CONVERSATIONS.decode(doc) for (doc,) in rows]
        for conversation in changed:
            if self._summarised.get(conversation.id) != conversation.seq:
                self._engine.feed.summarise(views.summary(conversation))
        self._summarised = {conversation.id: conversation.seq for conversation in changed}
        self._polled_at = now

    async def _load(self, ids: Iterable[str]) -> list[Conversation]:
        keys = sorted(ids)

        def lookup(state: State) -> list[Conversation]:
            state.require([(CONVERSATIONS, (id,)) for id in keys])
            return [found for id in keys if (found := state.get(CONVERSATIONS, id))]

        return await self._engine.read(GLOBAL, lookup) if keys else []
