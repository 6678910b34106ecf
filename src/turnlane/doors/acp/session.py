"""An editor's prompts in one conversation, each followed from its send to its end.

The prompts wait in the server's queue. All that is kept here is which of them are still open.
"""

import asyncio
import contextlib
import shlex
import uuid
from dataclasses import dataclass, field

from acp import RequestError, schema

from turnlane.client import Client
from turnlane.client.watcher import RemoteWatcher
from turnlane.core.errors import AlreadyRead, Invalid, NotFound, Stale, TurnlaneError
from turnlane.core.types import Item, Message, Question, TurnInfo, Update, Upload
from turnlane.doors.acp.editor import Editor

#: How far back a turn's own items, and the turn itself, are looked for.
RECENT = 200

_WAITS = {
    "operator": "Queued: an operator has this conversation.",
    "turn": "Queued: it runs after what is ahead of it.",
    "slot": "Queued: it runs when a worker is free.",
    "retry": "Queued: it runs after an earlier turn's retry.",
    "person": "Queued: an earlier turn is waiting for a person's answer.",
    "store": "Queued: the server has set this conversation aside, and will try it again.",
}
_CUTS = {
    "error": "The agent raised an error",
    "timeout": "The turn ran out of time",
    "restart": "The server restarted during the turn",
}


class Unanswered(TurnlaneError):
    """The prompt's turn was cut, or has failed."""

    code = "unanswered"


@dataclass
class _Prompt:
    message: str
    turn: str | None = None
    #: While it is being sent or cancelled, what the server says of it is not yet the outcome.
    sending: bool = False
    cancelling: bool = False
    ended: asyncio.Future[schema.StopReason] = field(default_factory=asyncio.Future)

    def end(self, outcome: schema.StopReason | BaseException) -> None:
        if self.ended.done():
            return
        if isinstance(outcome, BaseException):
            self.ended.set_exception(outcome)
        else:
            self.ended.set_result(outcome)


class Session:
    """One stream of updates serves all its open prompts, so that the editor sees them in order."""

    def __init__(self, client: Client, editor: Editor) -> None:
        self._client, self._editor, self._id = client, editor, editor.conversation
        self._open: dict[str, _Prompt] = {}
        #: Keeps the editor's prompts and cancels in the order in which it sent them.
        self._in_order = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None
        self._choosing: dict[str, asyncio.Task[None]] = {}
        #: A question with no options, which the next prompt answers, and the message behind it.
        self._to_answer: tuple[str, _Prompt] | None = None
        self._closed = False

    async def prompt(self, text: str, uploads: list[Upload]) -> schema.StopReason:
        """Send a message and show its turn. Raises the server's refusal, or `Unanswered`."""
        prompt = _Prompt(uuid.uuid4().hex)
        try:
            async with self._in_order:
                await self._subscribe()
                if not await self._answer(prompt, text, uploads):
                    self._open[prompt.message] = prompt  # its updates may outrun the send's answer
                    prompt.sending = True
                    await self._client.send(self._id, text, id=prompt.message, attachments=uploads)
                    prompt.sending = False
            return await prompt.ended
        except asyncio.CancelledError:
            if not self._closed:  # the editor has cancelled this one request
                await self._cancel([prompt])
            raise
        finally:
            self._open.pop(prompt.message, None)
            if not self._open and not self._in_order.locked():
                await self._unsubscribe()

    async def cancel(self) -> None:
        """End this editor's own prompts, and nobody else's."""
        await self._cancel(None)

    async def aclose(self) -> None:
        """Stop following. What was sent goes on without the editor."""
        self._closed = True
        await self._unsubscribe()

    async def _subscribe(self) -> None:
        if self._following is None or self._following.done():
            watcher = await self._client.updates(self._id)
            self._following = asyncio.create_task(self._follow(watcher))

    async def _unsubscribe(self) -> None:
        tasks = [*filter(None, [self._following]), *self._choosing.values()]
        self._following, self._choosing = None, {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _follow(self, watcher: RemoteWatcher[Update]) -> None:
        try:
            async with watcher:
                async for update in watcher:
                    await self._apply(update)
        except Exception as error:
            for prompt in self._open.values():
                prompt.end(error)

    async def _apply(self, update: Update) -> None:
        if update.type in ("reload", "conversation.deleted"):
            await self._settle(list(self._open.values()))
        elif prompt := self._open.get(update.message or ""):
            await self._apply_to_message(update, prompt)
        elif own := [each for each in self._open.values() if each.turn == (update.turn or "")]:
            await self._apply_to_turn(update, own)
        elif update.job and update.question:
            read = [each for each in self._open.values() if each.turn]
            if read and update.lane == "main":
                await self._apply_to_turn(update, read)

    async def _apply_to_message(self, update: Update, prompt: _Prompt) -> None:
        if update.type == "message.read" and update.turn:
            prompt.turn = update.turn
        elif update.type == "message.queued" and update.waiting_for in _WAITS:
            # A message waits for a slot for an instant even where one is free, so look again.
            with contextlib.suppress(NotFound):
                reason = (await self._client.message(self._id, prompt.message)).waiting_for
                if reason in _WAITS:
                    await self._editor.remark(_WAITS[reason])
        elif update.type in ("message.read", "message.held", "message.withdrawn"):
            await self._settle([prompt])

    async def _apply_to_turn(self, update: Update, own: list[_Prompt]) -> None:
        match update.type:
            case "turn.delta":
                await self._editor.stream(update)
            case "turn.activity":
                await self._editor.tool(update)
            case "turn.retrying":
                await self._editor.remark("The turn was cut, and will run again by itself.")
            case "turn.joining":
                await self._editor.remark("The agent is waiting for a job that it started.")
            case "notice.added" if update.position:
                await self._editor.remark((await self._item_at(update.position)).text)
            case "question.asked":
                await self._ask(update, own[0])
            case "question.answered" | "question.closed":
                if choosing := self._choosing.pop(update.question or "", None):
                    choosing.cancel()
            case "turn.completed":
                if update.position:
                    await self._editor.finish(await self._item_at(update.position))
                for prompt in own:
                    prompt.end("cancelled" if prompt.cancelling else "end_turn")
            case "turn.failed" | "turn.interrupted":
                await self._settle(own)

    async def _settle(self, prompts: list[_Prompt]) -> None:
        """End each of these that nothing will move by itself any more."""
        shown: set[str | None] = set()
        for prompt in prompts:
            if prompt.ended.done() or prompt.cancelling:
                continue
            try:
                message = await self._client.message(self._id, prompt.message)
            except NotFound:
                if not prompt.sending:
                    prompt.end("cancelled")  # its conversation was deleted
                continue
            prompt.turn = message.turn
            if message.state == "answered" and message.turn not in shown:
                shown.add(message.turn)
                for item in await self._items_of(message.turn):
                    # With no turn it was a post, and there may have been others.
                    if item.kind == "reply" and (message.turn or item.text == message.reply):
                        await self._editor.finish(item)
            if outcome := await self._outcome(message):
                prompt.end(outcome)

    async def _outcome(self, message: Message) -> schema.StopReason | Unanswered | None:
        match message.state:
            case "queued" | "read":
                return None
            case "answered":
                return "end_turn"
            case "held":
                command = shlex.join(["turnlane", "send-now", self._id, message.id])
                await self._editor.remark(
                    f"This message is held: it is kept, and nothing is running for it. "
                    f"Send it from the console, or with `{command}`."
                )
            case "unanswered":
                turns = (await self._client.turns(self._id, limit=RECENT)).items
                for turn in turns:
                    if turn.id == message.turn and turn.cause not in ("stop", "superseded"):
                        return self._unanswered(turn)
        return "cancelled"

    def _unanswered(self, turn: TurnInfo) -> Unanswered:
        cause = _CUTS.get(turn.cause or "", "The turn was cut")
        detail = f" ({turn.error.rstrip('.')})" if turn.error else ""
        if turn.state == "failed":
            return Unanswered(f"{cause}{detail}. It will not run again; send a new message.")
        command = shlex.join(["turnlane", "status", self._id])
        return Unanswered(f"{cause}{detail}. The console, or `{command}`, shows how to go on.")

    async def _item_at(self, position: int) -> Item:
        page = await self._client.transcript(self._id, after=position - 1, limit=1)
        if not page.items:
            raise NotFound(f"The conversation {self._id!r} has been deleted.")
        return page.items[0]

    async def _items_of(self, turn: str | None) -> list[Item]:
        page = await self._client.transcript(self._id, before="end", limit=RECENT)
        return [item for item in page.items if item.turn == turn]

    async def _ask(self, update: Update, prompt: _Prompt) -> None:
        lane = (await self._client.status(self._id)).lanes["main"]
        question = next((each for each in lane.questions if each.id == update.question), None)
        if question is None:
            return  # it was answered elsewhere already
        if question.audience == "operator":
            await self._editor.remark("The agent is waiting for an operator's answer.")
        elif question.options:
            self._choosing[question.id] = asyncio.create_task(self._choose(question))
        elif question.job:
            await self._editor.remark(f"A job asks: {question.text}\nAnswer in the console.")
        else:
            # A permission request cannot take free text, so the editor gets its prompt box back.
            await self._editor.ask(question.text)
            self._to_answer = question.id, prompt
            prompt.end("end_turn")

    async def _choose(self, question: Question) -> None:
        try:
            answer = await self._editor.choose(question)
            if answer is None:
                self._choosing.pop(question.id, None)
                await self.cancel()
            else:
                await self._client.answer(self._id, question.id, answer)
        except Stale:
            pass  # another surface was first
        except (RequestError, TurnlaneError, ValueError):
            await self._editor.remark(f"The agent asks: {question.text}\nAnswer in the console.")

    async def _answer(self, prompt: _Prompt, text: str, uploads: list[Upload]) -> bool:
        """If a question awaits this text, answer it, and go on following the turn that asked."""
        if self._to_answer is None:
            return False
        if uploads:
            raise Invalid(
                "The agent is waiting for an answer, which is text alone. Send that first."
            )
        question, asker = self._to_answer
        prompt.message, prompt.turn = asker.message, asker.turn
        self._open[prompt.message] = prompt
        try:
            await self._client.answer(self._id, question, text)
        except (Stale, NotFound):
            del self._open[prompt.message]
            prompt.message, prompt.turn = uuid.uuid4().hex, None
        self._to_answer = None
        return prompt.turn is not None

    async def _cancel(self, only: list[_Prompt] | None) -> None:
        async with self._in_order:
            prompts = only or list(self._open.values())
            for prompt in prompts:
                prompt.cancelling = True
            try:
                # Newest first, or stopping a turn would start the prompt behind it.
                for prompt in reversed(prompts):
                    with contextlib.suppress(NotFound):
                        await self._take_back(prompt)
            except TurnlaneError as error:
                await self._editor.remark(f"The cancel may not have taken effect. {error}")
            finally:
                for prompt in prompts:
                    prompt.end("cancelled")

    async def _take_back(self, prompt: _Prompt) -> None:
        try:
            await self._client.withdraw(self._id, prompt.message)
        except AlreadyRead:
            message = await self._client.message(self._id, prompt.message)
            if message.state != "read":
                return
            read = [
                item.id for item in await self._items_of(message.turn) if item.kind == "message"
            ]
            if not read or read[0] in self._open:
                await self._client.stop(self._id, turn=message.turn, queue="keep")
            else:
                await self._editor.remark("Someone else's turn has read this message, and goes on.")
