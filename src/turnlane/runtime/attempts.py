"""This worker's attempts: launching them, passing effects on to them, and draining them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from turnlane.core.machine.command import owner_of
from turnlane.core.machine.effects import End, Launch, Owner, Wake
from turnlane.core.machine.tables import LANES
from turnlane.core.turns.ending import Finish, Interrupted
from turnlane.core.workers.recovery import Review
from turnlane.runtime.attempt import Attempt, AttemptContext
from turnlane.runtime.reader import Reader
from turnlane.runtime.tasks import EXIT_S, LAST_COMMIT_S, finish_within
from turnlane.runtime.troubles import Troubles

PAUSE_LANES = 1000


class Attempts:
    """Each attempt stays here until its end has been stored. `run` calls the agent for one."""

    def __init__(
        self,
        worker: str,
        context: AttemptContext,
        reader: Reader,
        troubles: Troubles,
        run: Callable[[Attempt], Awaitable[object]],
    ) -> None:
        self._troubles = troubles
        self._worker, self._context, self._reader, self._run = worker, context, reader, run
        self._committer = context.committer
        self._live: dict[Owner, Attempt] = {}

    def launch(self, launch: Launch) -> None:
        if launch.owner not in self._live:
            self._live[launch.owner] = Attempt(self._context, launch, self._run, self._forget)

    def _forget(self, attempt: Attempt) -> None:
        del self._live[attempt.owner]
        if attempt.owner.conversation in self._troubles:
            self._committer.drop_shelved(attempt.owner)
            self._troubles.retry_now(attempt.owner.conversation)

    def wait_for(self, owner: Owner, answer: "asyncio.Future[Any]") -> None:
        """An attempt uses no slot and no time while one of its commands is shelved."""
        if attempt := self._live.get(owner):
            attempt.begin_wait()
            answer.add_done_callback(lambda _: attempt.end_wait())

    def end(self, effect: End) -> None:
        if attempt := self._live.get(effect.owner):
            attempt.end(effect.cause)
            # A reply that is shelved is now thrown away, and so the attempt's end can be stored.
            self._troubles.retry_now(effect.owner.conversation)
        else:
            owner = effect.owner
            self._committer.keep_trying(
                Finish(owner.conversation, owner, Interrupted(effect.cause))
            )

    def end_all(self, conversation: str) -> None:
        """After a Delete, which cannot name the attempt of a lane whose row was unreadable."""
        for owner, attempt in list(self._live.items()):
            if owner.conversation == conversation:
                attempt.end("stop")

    def wake(self, effect: Wake) -> None:
        if attempt := self._live.get(effect.owner):
            attempt.wake(effect.key)

    async def review(self) -> None:
        """Compare the attempts here with the store's, and repeat any effect that was missed."""
        known = dict(self._live)
        rows = await self._reader.query("lanes_of_worker", self._worker)
        reviews = []
        stored = {(conversation, name) for conversation, name, _ in rows}
        for count, lane in enumerate(LANES.readable(doc for _, _, doc in rows), 1):
            if not count % PAUSE_LANES:
                await asyncio.sleep(0)
            stored.remove((lane.conversation, lane.name))
            attempt = known.pop(owner_of(lane), None)
            if attempt:
                attempt.catch_up(lane)
            if attempt is None or (lane.live and lane.live.ending and not attempt.ending):
                review = Review(lane.conversation, lane.name, attempt is not None)
                reviews.append(self._committer.try_or_shelve(review))
        for owner, attempt in known.items():
            if (owner.conversation, owner.lane) not in stored:  # those left could not be read
                attempt.end("restart")
        await asyncio.gather(*reviews)

    async def drain(self) -> None:
        """Give the attempts the grace period, and have the rest recorded as interrupted."""
        self._context.slots.halts.add("closing")
        now, grace = asyncio.get_running_loop().time, self._context.grace
        deadline = now() + grace
        self._committer.retry_all_shelved()
        # A batch that is being committed may still launch some.
        await finish_within([self._committer.flush()], grace)
        for attempt in list(self._live.values()):
            if attempt.expected and not attempt.unsafe_steps:
                attempt.end("restart")  # it is only waiting, so it is parked
        running = [attempt.task for attempt in self._live.values() if not attempt.over]
        await finish_within(running, deadline - now())
        left = [attempt for attempt in self._live.values() if not attempt.over]
        for attempt in left:
            attempt.end("restart")
        await finish_within([attempt.task for attempt in left], EXIT_S)
        for attempt in left:
            attempt.give_up()
        await finish_within([self._committer.flush()], EXIT_S)
        if self._committer.retry_all_shelved():
            await finish_within([self._committer.flush()], LAST_COMMIT_S)
        # A reply that is still shelved is given up, so that its attempt's end is stored.
        self._committer.drop_shelved()
        await asyncio.sleep(0)

    def drop_all(self) -> None:
        """Cancel every attempt without waiting for it, because nothing more can be stored."""
        for attempt in list(self._live.values()):
            attempt.end("restart")
            attempt.give_up()
