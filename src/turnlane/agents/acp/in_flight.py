"""A prompt that the agent is working on, and the permissions that it asks for meanwhile."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field

from acp import schema

LINGER_S, LINGERINGS = 0.1, 20


@dataclass
class Permission:
    """A permission request. `choice` gets an option's id, or `None` for cancelled."""

    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    choice: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


class Prompt:
    """A prompt in flight. `updates` ends with `None`, and `begun` is set at the first of any."""

    def __init__(self, request: Awaitable[schema.PromptResponse]) -> None:
        self.answer = asyncio.ensure_future(self._whole(request))
        self.answer.add_done_callback(self._answered)
        self.updates: asyncio.Queue[object] = asyncio.Queue()
        self.permissions: list[Permission] = []
        self.begun = asyncio.Event()
        self._updated = 0
        #: Set once it has been cancelled: gives the session up unless the agent answers in time.
        self.cancelling: asyncio.Task[None] | None = None

    @property
    def received(self) -> bool:
        """Whether the agent has certainly taken it on."""
        answer = self.answer
        return self._updated > 0 or (
            answer.done() and not (answer.cancelled() or answer.exception())
        )

    def add(self, update: object) -> None:
        self._updated += 1
        self.begun.set()
        if self.cancelling is None:
            self.updates.put_nowait(update)

    def refuse_permissions(self) -> None:
        for permission in self.permissions:
            if not permission.choice.done():
                permission.choice.set_result(None)

    async def _whole(self, request: Awaitable[schema.PromptResponse]) -> schema.PromptResponse:
        """Some agents send their last words just after their answer."""
        answer = await request
        for _ in range(LINGERINGS if self.cancelling is None else 0):
            before = self._updated
            await asyncio.sleep(LINGER_S)
            if self._updated == before:
                break
        return answer

    def _answered(self, answer: asyncio.Future[schema.PromptResponse]) -> None:
        if not answer.cancelled():
            answer.exception()  # after a cancel, nobody is left to read it
        self.refuse_permissions()
        self.updates.put_nowait(None)
        self.begun.set()
