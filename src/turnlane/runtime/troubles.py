"""Looks after each conversation that is set aside: records why, backs off, and tries again."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from turnlane.core.errors import ConversationFault, ShuttingDown, StoreUnavailable
from turnlane.core.lanes.bulk import FinishBulkWork
from turnlane.core.policy import backoff
from turnlane.core.workers.troubles import Heal, SetAside
from turnlane.runtime.committer import Committer
from turnlane.runtime.tasks import Tasks, described

log = logging.getLogger("turnlane")


@dataclass
class _Case:
    #: The fault that has been met since the last try began, if any.
    cause: str | None
    retry: asyncio.Event = field(default_factory=asyncio.Event)
    logged: str | None = None
    #: It waits for its next try, and believes that the store has it set aside.
    is_resting: bool = False


class Troubles:
    """Has one task for each conversation that this process has set aside, or has adopted."""

    def __init__(self, committer: Committer, tasks: Tasks, healed: Callable[[], None]) -> None:
        self._committer, self._tasks, self._healed = committer, tasks, healed
        self._cases: dict[str, _Case] = {}

    def __contains__(self, conversation: str) -> bool:
        return conversation in self._cases

    def faulted(self, conversation: str, error: Exception, *, was_chosen: bool) -> None:
        known = isinstance(error, ConversationFault)
        case = self._case(conversation)
        case.cause = str(error) if known else described(error)
        if was_chosen and (case.is_resting or not self._committer.is_admitting):
            # It has been healed meanwhile, or a shutdown has ended its task, so the scheduler
            # would choose it again and again.
            case.is_resting = False
            self._committer.keep_trying(SetAside(conversation, case.cause))
        if case.cause != case.logged:
            case.logged = case.cause
            # An unforeseen error's own text may quote a person, so only the overview has it.
            cause, trace = (case.cause, None) if known else (type(error).__name__, error)
            about = {"conversation": conversation}
            log.error(
                "The conversation %r is set aside: %s",
                conversation,
                cause,
                exc_info=trace,
                extra=about,
            )

    def adopt(self, conversation: str) -> None:
        """Try a conversation again that a process which is now gone has set aside."""
        self._case(conversation)

    def retry_now(self, conversation: str) -> None:
        """Something has changed that may let what is shelved go through, such as a Stop."""
        if case := self._cases.get(conversation):
            case.retry.set()

    def _case(self, conversation: str) -> _Case:
        if conversation not in self._cases:
            case = self._cases[conversation] = _Case(None)
            self._tasks.spawn(self._attend(conversation, case))
        return self._cases[conversation]

    async def _attend(self, conversation: str, case: _Case) -> None:
        try:
            while self._committer.is_admitting:
                with suppress(StoreUnavailable, ShuttingDown):
                    if await self._heals(conversation, case):
                        self._healed()
                        return
                if case.cause is None:  # an outage, and not the fault again
                    await _rest(case, backoff(1))
        finally:
            del self._cases[conversation]  # if it has not healed, it is adopted again

    async def _heals(self, conversation: str, case: _Case) -> bool:
        if case.cause is not None:
            try:
                seconds = await self._committer.keep_trying(SetAside(conversation, case.cause))
            except ConversationFault:
                seconds = backoff(1)  # even that failed, and the committer has logged why
            await _rest(case, seconds)
        case.cause = None
        case.retry.clear()
        self._committer.retry_shelved(conversation)
        await self._committer.try_once(FinishBulkWork(conversation))  # it follows those
        if case.cause is None:
            await self._committer.try_once(Heal(conversation))
        if case.cause is None and case.logged:
            log.info(
                "The conversation %r has healed", conversation, extra={"conversation": conversation}
            )
        return case.cause is None


async def _rest(case: _Case, seconds: float) -> None:
    case.is_resting = True
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await case.retry.wait()
    case.is_resting = False
