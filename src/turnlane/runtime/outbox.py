"""Sends the outbox's rows through their doors, each destination on its own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from turnlane.core import limits
from turnlane.core.effects import Claim, Deliver
from turnlane.core.errors import RetryLater, Stale, Undeliverable
from turnlane.core.model import Attachment, Message, OutgoingKind, Question
from turnlane.core.outbox import DELIVERY_S, Delivered, SaveProgress, Unclaim
from turnlane.core.tables import DESTINATIONS
from turnlane.runtime.tasks import Tasks, described, finish_within

if TYPE_CHECKING:
    from turnlane.runtime.engine import Engine

log = logging.getLogger("turnlane")

DELIVERIES = 4096


@dataclass
class Outgoing:
    """A reply, notice or question to send. `id` is the same on every try.

    With `attempt` above 1 it may be a repeat, and `progress` is what an earlier try saved.
    """

    id: str
    conversation: str
    lane: str
    kind: OutgoingKind
    text: str
    attachments: list[Attachment]
    question: Question | None
    reply_to: Message | None
    attempt: int
    progress: Any
    _save: Callable[[Raw], Awaitable[bool]] = field(repr=False, compare=False)

    async def save(self, progress: Any) -> None:
        """Store how far this has got, as JSON. Raises `Stale` if this try has been given up."""
        if not await self._save(Raw(limits.check_json("progress", progress, limits.META_BYTES))):
            raise Stale("This delivery has been taken over or deleted. Send no more of it.")
        self.progress = progress


Deliverer = Callable[[Outgoing], Awaitable[Any]]


class Deliveries:
    """This worker's deliveries. Each stays here until its outcome has been stored."""

    def __init__(self, engine: "Engine", deliver: Deliverer | None) -> None:
        self._engine, self._deliver = engine, deliver
        self._tasks = Tasks()
        self._flying: dict[Claim, asyncio.Task[Any]] = {}
        self._stopped = False

    @property
    def free(self) -> int:
        return 0 if self._stopped else DELIVERIES - len(self._flying)

    def start(self, effect: Deliver) -> None:
        self._flying[effect.claim] = self._tasks.spawn(self._try(effect))

    def cancel(self, conversation: str) -> None:
        for claim, task in self._flying.items():
            if claim.conversation == conversation:
                task.cancel()

    async def _try(self, effect: Deliver) -> None:
        claim = effect.claim
        outcome: Delivered | Unclaim = Delivered(claim.conversation, claim, "delivered")
        try:
            async with asyncio.timeout(DELIVERY_S):
                await self._send(effect)
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                outcome = Unclaim(claim.conversation, claim)
            else:
                outcome = Delivered(claim.conversation, claim, "retrying", described(error))
        except Exception as error:
            outcome = Delivered(claim.conversation, claim, "retrying", described(error))
            if isinstance(error, RetryLater):
                outcome.seconds = error.seconds
            else:
                outcome.outcome = "failed" if isinstance(error, Undeliverable) else "retrying"
                about = {"conversation": claim.conversation, "outgoing": effect.id}
                log.warning("A delivery failed", exc_info=error, extra=about)
        self._engine.committer.tell(outcome).add_done_callback(lambda _: self._land(claim))

    def _land(self, claim: Claim) -> None:
        del self._flying[claim]
        if self.free == 1:
            self._engine.scheduler.ring()

    async def _send(self, effect: Deliver) -> None:
        claim, insist = effect.claim, self._engine.committer.insist
        outgoing = Outgoing(
            effect.id,
            claim.conversation,
            effect.lane,
            effect.kind,
            effect.text,
            effect.attachments,
            effect.question,
            effect.reply_to,
            effect.attempt,
            effect.progress,
            lambda progress: insist(SaveProgress(claim.conversation, claim, progress)),
        )
        if effect.door:
            await self._engine.doors.by_name[effect.door].deliver(outgoing, effect.destination)
        elif self._deliver:
            await self._deliver(outgoing)

    async def review(self, is_gone: Callable[[str], bool] = lambda worker: False) -> None:
        """Free what is claimed by a worker that `is_gone`, or by this one and not in flight."""
        me, freed = self._engine.host.worker, []
        for (doc,) in await self._engine.query("claimed_destinations"):
            row = DESTINATIONS.decode(doc)
            claim = Claim(row.conversation, row.key, row.claim)
            if claim not in self._flying if row.worker == me else is_gone(row.worker or ""):
                freed.append(self._engine.committer.insist(Unclaim(row.conversation, claim)))
        await asyncio.gather(*freed)

    async def drain(self, deadline: float) -> None:
        """Go on delivering until nothing is in flight or the loop's time is `deadline`."""
        now = asyncio.get_running_loop().time
        while self._flying and now() < deadline:
            await finish_within(self._flying.values(), deadline - now())
            await finish_within([self._engine.flush()], deadline - now())
        await self.stop()

    async def stop(self) -> None:
        self._stopped = True
        await self._tasks.cancel()
