"""One attempt: gives the agent each of the turn's entries once, and follows its prompts."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from acp import schema
from msgspec.structs import replace

from turnlane.agents.acp.display import Display
from turnlane.agents.acp.errors import AgentError, Refused
from turnlane.agents.acp.in_flight import Prompt
from turnlane.agents.acp.process import SET_UP_S, Process
from turnlane.agents.acp.sessions import Session
from turnlane.agents.durable import prompt as wording
from turnlane.core.errors import NotDone
from turnlane.core.limits import ATTACHMENT_BYTES, MIB
from turnlane.core.types import Message
from turnlane.runtime.turn import Turn

#: How much of a message its step shows to the person who has to resolve it.
EXCERPT_CHARACTERS = 200
#: How many items are looked through for what an operator has said.
MISSED = 200
_SAID, _READ = ("message", "reply"), ("message", "event", "feedback")

#: An agent need not list its commands, so any message of this form is taken for one.
_COMMAND = re.compile(r"/[\w:-]+(\s|$)")
_GO_ON = "You were interrupted. Go on from where you stopped, and repeat nothing that is done."
_GO_ON_AFRESH = (
    "You were interrupted while working on the request below, in a session that is now lost. "
    "Some of the work may be done. Check before you repeat anything, and go on from there."
)


class Prompter:
    def __init__(self, turn: Turn, process: Process, session: Session, display: Display) -> None:
        self._turn, self._process, self._session, self._display = turn, process, session, display
        #: A prompt that has begun and is not yet being followed.
        self._next: Prompt | None = None
        #: Starts the prompt that is owed, when steering came too late for the one in flight.
        self._owed: Callable[[], Awaitable[object]] | None = None
        self._stopped = False

    async def run(self) -> None:
        """However it ends, it leaves no prompt running in the session."""
        try:
            await self._give_all()
        except Refused as refusal:
            await self._display.failed(refusal.words)
            raise
        finally:
            await self._process.cancel(self._session.id)

    async def _give_all(self) -> None:
        """Prompt with whatever no earlier attempt gave the agent, and ask it to go on with that."""
        cut: list[Message] = []
        left, missed = list(self._turn.messages), await self._missed()
        while left:
            batch = left[:1] if _is_command(left[0]) else list(takewhile(_is_talk, left))
            ids = await self._step(batch, partial(self._give, batch[0], cut, missed))
            missed = [] if _is_talk(batch[0]) else missed
            # A person who resolves a step as done gives no ids, and that step was the last.
            count = len(ids) if isinstance(ids, list) and ids[:1] == [left[0].id] else len(batch)
            cut, left = [] if self._next else cut + left[:count], left[count:]
            await self._follow_all(may_fold=not left)
        if cut:
            await self._send([], cut)
            await self._follow_all(may_fold=True)

    async def _give(
        self, first: Message, cut: list[Message], missed: list[Any], blocks: list[Any]
    ) -> None:
        """Nothing may stand before a command, so what was cut goes on in a prompt of its own."""
        if _is_talk(first):
            return await self._send(missed + blocks, cut)
        if cut:
            await self._send([], cut)
            await self._follow_all(may_fold=False)
        return await self._send(blocks)

    async def _missed(self) -> list[Any]:
        """What was said in the lane with no turn since its last one, which the session lacks."""
        items = [
            item
            for item in await self._turn.history(MISSED, max_bytes=MIB)
            if item.lane == self._turn.lane
        ]
        since = max(
            (item.position for item in items if item.turn and item.kind in _READ), default=0
        )
        missed = [i for i in items if i.position > since and not i.turn and i.kind in _SAID]
        if not missed:
            return []
        return [schema.TextContentBlock(text=(await wording.prompt(missed, 0)).text)]

    async def _follow_all(self, may_fold: bool) -> None:
        while prompt := self._next:
            if self._stopped:
                raise asyncio.CancelledError  # `_send` put it off, to store its step's outcome
            self._next = self._owed = None
            await self._follow(prompt, may_fold)
            if self._owed:
                await self._owed()

    async def _step(
        self, entries: Sequence[Message], give: Callable[[list[Any]], Awaitable[None]]
    ) -> Any:
        """Named for the first entry, as a later attempt cannot tell where the batch ended."""
        blocks = await self._blocks(entries)

        async def give_once() -> list[str]:
            await give(blocks)
            return [entry.id for entry in entries]

        shown = {"text": entries[0].text[:EXCERPT_CHARACTERS]}
        return await self._turn.step(f"prompt {entries[0].id}", give_once, input=shown)

    async def _send(self, blocks: list[Any], earlier: Sequence[Message] = ()) -> None:
        """Start a prompt, and return once the agent has it. Raises `NotDone` if it has refused."""
        for is_first in (True, False):
            whole = await self._go_on(earlier) + blocks if earlier else blocks
            if not (refusal := await self._start(whole)):
                return
            try:
                if refusal.lacks_session and is_first:
                    await self._session.replace()
                elif refusal.is_internal and await self._session.has_kept(_text_of(whole)):
                    return
                elif not (refusal.needs_auth and is_first and await self._process.sign_in()):
                    break
            except AgentError as error:
                raise NotDone(str(error)) from None
        raise NotDone(str(refusal))

    async def _start(self, blocks: list[Any]) -> Refused | None:
        """Wait for the agent's first update or its answer."""
        prompt = self._next = self._process.prompt(self._session.id, blocks)
        try:
            await prompt.begun.wait()
        except asyncio.CancelledError:
            # Its answer to a cancel proves that it got the prompt, so a quick Stop blocks nothing.
            await self._process.cancel(self._session.id)
            if not prompt.received:
                raise
            self._stopped = True
        if not prompt.received:
            try:
                prompt.answer.result()
            except Refused as refusal:
                return refusal
        return None

    async def _go_on(self, given: Sequence[Message]) -> list[Any]:
        if not self._session.replaced:
            return [schema.TextContentBlock(text=_GO_ON)]
        blocks = [schema.TextContentBlock(text=_GO_ON_AFRESH), *await self._blocks(given)]
        if said := self._display.text:
            blocks.append(schema.TextContentBlock(text=f"You had said so far:\n\n{said}"))
        return blocks

    async def _blocks(self, entries: Sequence[Message]) -> list[Any]:
        if _is_command(entries[0]):  # a label or a quote before it would make it mere words
            entries = [replace(entries[0], sender=None, meta={}), *entries[1:]]
        words = await wording.prompt(entries, ATTACHMENT_BYTES if self._process.takes_images else 0)
        images = [
            schema.ImageContentBlock(
                data=base64.b64encode(image.data).decode(), mime_type=image.media_type
            )
            for image in words.images
        ]
        return [schema.TextContentBlock(text=words.text), *images]

    async def _follow(self, prompt: Prompt, may_fold: bool) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                steering = tasks.create_task(self._steer(prompt, may_fold))
                while (update := await prompt.updates.get()) is not None:
                    await self._display.show(update, tasks)
                await self._display.ended(prompt.answer.result())
                if not (await asyncio.wait([steering], timeout=SET_UP_S))[0]:
                    raise AgentError("The ACP agent never answered _session/steering.")
        except* Exception as errors:
            raise errors.exceptions[0] from None

    async def _steer(self, prompt: Prompt, may_fold: bool) -> None:
        """Fold entries into the prompt as they arrive, until it ends or one comes too late."""
        if not (may_fold and self._process.can_steer):
            return
        changed = asyncio.Event()
        prompt.answer.add_done_callback(lambda _: changed.set())
        async with self._turn.inbox.updates(self._turn.conversation) as updates:

            async def watch() -> None:
                async for update in updates:
                    if update.message or update.type == "reload":
                        changed.set()

            watching = asyncio.create_task(watch())
            try:
                while not (prompt.answer.done() or self._owed):
                    changed.clear()
                    if entries := await self._turn.fold(_is_talk):
                        await self._fold_in(entries)
                    else:
                        await changed.wait()
            finally:
                watching.cancel()

    async def _fold_in(self, entries: Sequence[Message]) -> None:
        try:
            await self._step(entries, self._inject)
        except NotDone:
            self._owed = partial(self._step, entries, self._send)

    async def _inject(self, blocks: list[Any]) -> None:
        try:
            outcome = await self._process.steer(self._session.id, blocks)
        except Refused:
            raise NotDone from None
        if outcome == "startedNewTurn":
            # No answer would ever mark the end of that turn, so have it go on under a prompt.
            await self._process.send_cancel(self._session.id)
            self._owed = partial(self._send, [schema.TextContentBlock(text=_GO_ON)])
        elif outcome != "injected":
            raise NotDone


def _is_command(entry: Message) -> bool:
    return entry.kind == "message" and bool(_COMMAND.match(entry.text))


def _is_talk(entry: Message) -> bool:
    return not _is_command(entry)


def _text_of(blocks: list[Any]) -> str:
    return "".join(getattr(block, "text", "") for block in blocks)
