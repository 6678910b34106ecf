"""Tells other workers of this one's commits, and hears of theirs: by hints, and a slow poll."""

import asyncio
from collections.abc import Iterable
from functools import partial

import msgspec

from turnlane.core.limits import to_json
from turnlane.core.machine.batch import Batch
from turnlane.core.machine.command import GLOBAL, is_conversation
from turnlane.core.machine.effects import End, Wake
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import CONVERSATIONS, OFFERS, WORKERS, Need
from turnlane.core.reads import views
from turnlane.core.records import Conversation, Worker
from turnlane.runtime import summaries
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.committer import Committer
from turnlane.runtime.feed import Feed
from turnlane.runtime.membership import Membership
from turnlane.runtime.reader import Reader
from turnlane.runtime.rendering import Renders
from turnlane.runtime.scheduler import Scheduler
from turnlane.runtime.tasks import Tasks

POLL_S = 1.0
#: A commit's `updated` is from when its transaction began, so a poll looks back this far.
LOOK_BACK_S = 5.0
LOADED_AT_ONCE = 1000


class Hint(msgspec.Struct, omit_defaults=True):
    """What a commit changed. Losing one only makes the other workers slower."""

    worker: str
    changed: list[str] = []
    #: The workers whose attempts have been ended or woken.
    review: list[str] = []
    #: What may have fallen due, or have a new due time.
    due: bool = False
    outbox: bool = False
    alarms: bool = False
    offers: bool = False
    #: A worker has joined or left.
    workers: bool = False


class Peers:
    """Used only on a shared store."""

    def __init__(
        self,
        me: Worker,
        committer: Committer,
        reader: Reader,
        feed: Feed,
        scheduler: Scheduler,
        attempts: Attempts,
        renders: Renders,
        membership: Membership,
    ) -> None:
        self._me, self._reader, self._feed, self._scheduler = me, reader, feed, scheduler
        self._attempts, self._renders, self._membership = attempts, renders, membership
        self._committer = committer
        self._heard = asyncio.Event()
        self._changed: set[str] = set()
        self._review = self._offers = False
        self._seqs: dict[str, int] = {}
        self._summarised: dict[str, int] = {}
        self._polled_at: float | None = None

    def hint(self, batch: Batch) -> bytes:
        me, scheduler = self._me.id, self._scheduler
        # Others pass over the lanes that this batch has locked, even those that it did not start.
        hint = Hint(me, due=scheduler.left_lanes_due)
        for state in batch.changed():
            if not is_conversation(state.id):
                hint.workers |= any(table is WORKERS for table, _ in state.changes)
                continue
            hint.changed.append(state.id)
            hint.due |= "waiting" in state.conversation.states
            hint.outbox |= bool(state.conversation.outbox_pending or state.rescheduled)
            hint.alarms |= state.alarm is not None
            hint.offers |= bool(state.saved(OFFERS))
            owners = [e.owner for e in state.effects if isinstance(e, End | Wake)]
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
        self._scheduler.ring(lanes=hint.due, outbox=hint.outbox, alarms=hint.alarms)
        if hint.workers:
            self._membership.look_again()
        if self._feed.wants_summaries:
            self._changed.update(hint.changed)
        self._review |= self._me.id in hint.review
        self._offers |= hint.offers
        if self._changed or self._review or self._offers:
            self._heard.set()

    def start(self, tasks: Tasks) -> None:
        tasks.repeat("hints", self._heard.wait, self._follow_hints)
        tasks.repeat("poll", partial(asyncio.sleep, POLL_S), self._poll)

    async def _follow_hints(self) -> None:
        """Act on the hints heard so far. The poll does all of this too, if the store fails."""
        self._heard.clear()
        changed, review, offers = self._changed, self._review, self._offers
        self._changed, self._review, self._offers = set(), False, False
        if review:
            await self._attempts.review()
        if offers:
            await self._renders.take_offers()
        for conversation in await self._load(changed):
            self._summarised[conversation.id] = conversation.seq
            self._feed.summarise(views.summary(conversation))

    async def _poll(self) -> None:
        self._committer.wake()  # even with nothing to start, as each batch checks the format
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
        now = await self._reader.now()
        since = min(self._polled_at or now - POLL_S, now) - LOOK_BACK_S
        seqs = {}
        async for conversation in summaries.changed_since(self._reader, since):
            if self._summarised.get(conversation.id) != conversation.seq:
                self._feed.summarise(views.summary(conversation))
            seqs[conversation.id] = conversation.seq
        self._summarised, self._polled_at = seqs, now

    async def _load(self, ids: Iterable[str]) -> list[Conversation]:
        def lookup(needs: list[Need], state: State) -> list[Conversation]:
            state.require(needs)
            return list(CONVERSATIONS.readable(filter(None, map(state.snapshot.docs.get, needs))))

        needs: list[Need] = [(CONVERSATIONS, (id,)) for id in sorted(ids)]
        found = []
        for start in range(0, len(needs), LOADED_AT_ONCE):
            found += await self._reader.read(
                GLOBAL, partial(lookup, needs[start : start + LOADED_AT_ONCE])
            )
        return found
