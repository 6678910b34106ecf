"""Connects the committer to the rest of the runtime, and carries out each commit's effects."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from turnlane.core.machine.batch import Batch
from turnlane.core.machine.effects import Deliver, Effect, End, Launch, Owner, Render
from turnlane.runtime.attempts import Attempts
from turnlane.runtime.deliveries import Deliveries
from turnlane.runtime.feed import Feed
from turnlane.runtime.peers import Peers
from turnlane.runtime.rendering import Renders
from turnlane.runtime.repair import Repairer
from turnlane.runtime.scheduler import Scheduler
from turnlane.runtime.troubles import Troubles
from turnlane.store.contract import Writing


@dataclass(frozen=True)
class Performer:
    """See `committer.Stage`. A store that is not shared has no `peers`."""

    worker: str
    scheduler: Scheduler
    feed: Feed
    attempts: Attempts
    deliveries: Deliveries
    renders: Renders
    repairer: Repairer
    troubles: Troubles
    peers: Peers | None
    give_up: Callable[[], None]

    async def gather(self, transaction: Writing, batch: Batch) -> None:
        await self.scheduler.gather(transaction, batch)

    def choose(self, batch: Batch) -> Iterator[None]:
        return self.scheduler.choose(batch)

    def hint(self, batch: Batch) -> bytes | None:
        return self.peers.hint(batch) if self.peers else None

    def committed(self, batch: Batch, scheduled: bool) -> None:
        changed = batch.changed()
        self.feed.publish([state for state in changed if state.updates])
        for state in changed:
            if state.updates and state.updates[-1].type == "conversation.deleted":
                self.attempts.end_all(state.id)
                self.deliveries.cancel(state.id)
                self.troubles.retry_now(state.id)
            if state.fault and not state.conversation.set_aside:
                self.troubles.faulted(state.id, state.fault, was_chosen=False)
            for effect in state.effects:
                self._perform(effect)
        self.scheduler.committed(batch, scheduled)
        self.repairer.committed(batch.snapshot.now)

    def _perform(self, effect: Effect) -> None:
        if isinstance(effect, Launch):
            self.attempts.launch(effect)
        elif isinstance(effect, Deliver):
            self.deliveries.start(effect)
        elif isinstance(effect, Render):
            self.renders.start(effect)
        elif effect.owner.worker != self.worker:
            return  # a hint has told its worker
        elif isinstance(effect, End):
            self.attempts.end(effect)
        else:
            self.attempts.wake(effect)

    def failed(self) -> None:
        self.repairer.failed()

    def faulted(self, conversation: str, error: Exception, *, was_chosen: bool) -> None:
        self.troubles.faulted(conversation, error, was_chosen=was_chosen)

    def shelved(self, owner: Owner, answer: "asyncio.Future[Any]") -> None:
        self.attempts.wait_for(owner, answer)

    def superseded(self) -> None:
        self.give_up()
