"""Sends the outbox's rows through their doors, each destination on its own."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from turnlane import tracing
from turnlane.core import content
from turnlane.core.delivery.outbox import DELIVERY_S, Delivered, SaveProgress, Unclaim
from turnlane.core.errors import RetryLater, Undeliverable
from turnlane.core.jobs.relays import command_for
from turnlane.core.limits import REPLY_BYTES
from turnlane.core.machine.effects import Claim, Deliver
from turnlane.core.machine.tables import DESTINATIONS
from turnlane.core.types import Attachment, Upload
from turnlane.runtime.committer import Committer
from turnlane.runtime.doors import Doors
from turnlane.runtime.outgoing import Deliverer, Outgoing
from turnlane.runtime.reader import Reader
from turnlane.runtime.slots import Slots
from turnlane.runtime.tasks import Tasks, described, finish_within

log = logging.getLogger("turnlane")

DELIVERIES = 4096


class Deliveries:
    """This worker's deliveries. Each stays here until its outcome has been stored."""

    def __init__(
        self,
        worker: str,
        committer: Committer,
        reader: Reader,
        slots: Slots,
        slot_freed: Callable[[], None],
        doors: Doors,
        deliver: Deliverer | None,
    ) -> None:
        self._worker, self._committer, self._reader = worker, committer, reader
        self._slots, self._slot_freed = slots, slot_freed
        self._doors, self._deliver = doors, deliver
        self._tasks = Tasks()
        self._flying: dict[Claim, asyncio.Task[Any]] = {}

    def start(self, effect: Deliver) -> None:
        self._flying[effect.claim] = self._tasks.spawn(self._try(effect))
        self._slots.used += 1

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
        self._committer.keep_trying(outcome).add_done_callback(lambda _: self._land(claim))

    def _land(self, claim: Claim) -> None:
        del self._flying[claim]
        self._slots.used -= 1
        if self._slots.free == 1:
            self._slot_freed()

    async def _send(self, effect: Deliver) -> None:
        claim, keep_trying = effect.claim, self._committer.keep_trying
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
            lambda progress: keep_trying(SaveProgress(claim.conversation, claim, progress)),
            effect.destination or None,
        )
        if effect.relay:
            files = [await _upload(file) for file in effect.attachments]
            body = content.checked(effect.text, files, limit=REPLY_BYTES)
            body.trace = effect.trace
            command = command_for(effect.relay, claim.conversation, effect.destination, body)
            await self._committer.try_once(command)
            return
        about = {"outgoing": effect.id, "attempt": effect.attempt, "door": effect.door or None}
        with tracing.span_under(effect.trace, f"deliver {effect.kind}", (), **about):
            if effect.door:
                await self._doors.by_name[effect.door].deliver(outgoing, effect.destination)
            elif self._deliver:
                await self._deliver(outgoing)

    async def review(self, is_gone: Callable[[str], bool] = lambda worker: False) -> None:
        """Free what is claimed by a worker that `is_gone`, or by this one and not in flight."""
        me, freed = self._worker, []
        rows = await self._reader.query("claimed_destinations")
        for row in DESTINATIONS.readable(doc for (doc,) in rows):
            claim = Claim(row.conversation, row.key, row.claim)
            if claim not in self._flying if row.worker == me else is_gone(row.worker or ""):
                freed.append(self._committer.try_or_shelve(Unclaim(row.conversation, claim)))
        await asyncio.gather(*freed)

    async def drain(self, deadline: float) -> None:
        """Go on delivering until nothing is in flight or the loop's time is `deadline`."""
        now = asyncio.get_running_loop().time
        while self._flying and now() < deadline:
            await finish_within(self._flying.values(), deadline - now())
            await finish_within([self._committer.flush()], deadline - now())
            self._committer.drop_shelved()  # the next start delivers these again, under their ids
            await asyncio.sleep(0)
        await self.stop()

    def stop_nowait(self) -> None:
        self._slots.halts.add("closing")
        self._tasks.cancel_nowait()

    async def stop(self) -> None:
        self._slots.halts.add("closing")
        await self._tasks.cancel()


async def _upload(file: Attachment) -> Upload:
    held = {"url": file.url} if file.size is None else {"data": await file.read()}
    return {"media_type": file.media_type, "name": file.name, **held}
