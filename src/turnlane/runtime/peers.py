"""Tells other workers of this one's commits, and hears of theirs: by hints, and a slow poll."""

import asyncio
from collections.abc import Iterable

import msgspec

from turnlane.core.errors import StoreUnavailable
from turnlane.core.limits import to_json
from turnlane.core.machine.batch import Batch
from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.effects import Answered, End
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import CONVERSATIONS, OFFERS, WORKERS
from turnlane.core.reads import views
from turnlane.core.records import Conversation, Worker
from turnlane.core.workers.leases import lease_key
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.feed import Feed
from turnlane.runtime.membership import Membership
from turnlane.runtime.reader import Reader
from turnlane.runtime.rendering import Renders
from turnlane.runtime.scheduler import Scheduler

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


class Peers:
    """Used only on a shared store."""

    def __init__(
        self,
        me: Worker,
        reader: Reader,
        feed: Feed,
        scheduler: Scheduler,
        attempts: Attempts,
        renders: Renders,
        membership: Membership,
    ) -> None:
        self._me, self._reader, self._feed, self._scheduler = me, reader, feed, scheduler
        self._attempts, self._renders, self._membership = attempts, renders, membership
        self._heard = asyncio.Event()
        self._changed: set[str] = set()
        self._review = self._offers = False
        self._seqs: dict[str, int] = {}
        self._summarised: dict[str, int] = {}
        self._polled_at: float | None = None

    def hint(self, batch: Batch) -> bytes:
        me, scheduler = self._me.id, self._scheduler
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
        if hint.worker == self._me.id or not self._reader.is_open:
            return
        for conversation in hint.changed:
            self._feed.poke(conversation)
        if hint.due:
            self._scheduler.ring()
        if hint.workers:
            self._membership.look_again()
        if self._feed.wants_summaries:
            self._changed.update(hint.changed)
        self._review |= self._me.id in hint.review
        self._offers |= hint.offers
        if self._changed or self._review or self._offers:
            self._heard.set()

    async def follow_hints(self) -> None:
        while True:
            await self._heard.wait()
            self._heard.clear()
            changed, review, offers = self._changed, self._review, self._offers
            self._changed, self._review, self._offers = set(), False, False
            try:
                if review:
                    await self._attempts.review()
                if offers:
                    await self._renders.take_offers()
                for conversation in await self._load(changed):
                    self._summarised[conversation.id] = conversation.seq
                    self._feed.summarise(views.summary(conversation))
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
        self._scheduler.ring()
        if self._me.has_agent:
            await self._attempts.review()
        await self._renders.take_offers()
        watched = await self._load(self._feed.watched)
        for conversation in watched:
            streaming = "running" in conversation.states
            if streaming or conversation.seq != self._seqs.get(conversation.id):
                self._feed.poke(conversation.id)
        self._seqs = {conversation.id: conversation.seq for conversation in watched}
        if self._feed.wants_summaries:
            await self._poll_summaries()
        else:
            self._polled_at, self._summarised = None, {}

    async def _poll_summaries(self) -> None:
        now = await self._reader.read(GLOBAL, lambda state: state.now)
        since = min(self._polled_at or now - POLL_S, now) - LOOK_BACK_S
        rows = await self._reader.query("changed_conversations", since)
        changed = [CONVERSATIONS.decode(doc) for (doc,) in rows]
        for conversation in changed:
            if self._summarised.get(conversation.id) != conversation.seq:
                self._feed.summarise(views.summary(conversation))
        self._summarised = {conversation.id: conversation.seq for conversation in changed}
        self._polled_at = now

    async def _load(self, ids: Iterable[str]) -> list[Conversation]:
        keys = sorted(ids)

        def lookup(state: State) -> list[Conversation]:
            state.require([(CONVERSATIONS, (id,)) for id in keys])
            return [found for id in keys if (found := state.get(CONVERSATIONS, id))]

        return await self._reader.read(GLOBAL, lookup) if keys else []
