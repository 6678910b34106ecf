"""One lane as a web chat sees it, and what a chat's request does to it."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from turnlane.core.errors import AlreadyRead, IdConflict, NotFound, Stale
from turnlane.core.limits import key_of, to_json
from turnlane.core.types import Item, LaneStatus, Message, Question, Upload
from turnlane.doors.answers import fitting
from turnlane.doors.http.call import Call, must_allow

_YES = ("approve", "yes", "allow", "accept", "confirm", "ok")
_NO = ("deny", "no", "reject", "decline", "cancel")


@dataclass(frozen=True)
class Written:
    """The newest message of a request, which is all of its history that counts."""

    id: str
    text: str
    files: list[Upload]


def verdicts(question: Question) -> tuple[str, str] | None:
    """The options that approve and deny, if it is an approval."""
    first_words = [
        ("".join(o.casefold().split()[:1]).strip(",.!"), o) for o in question.options or ()
    ]
    yes, no = (next((o for w, o in first_words if w in words), None) for words in (_YES, _NO))
    return (yes, no) if yes and no else None


def going_on(lane: LaneStatus | None) -> str | None:
    """The lane's turn, if it is running or will run again by itself."""
    turn = lane.turn if lane else None
    return turn.id if turn and (turn.state == "running" or turn.due) else None


def client_id(entry: Message | Item) -> str:
    """A message that a rewind has sent again keeps the id that the client knows."""
    first = entry.meta.get("again")
    return first if isinstance(first, str) else entry.id


@dataclass(frozen=True)
class Chat:
    """Every read is cut down to what the caller may see. `request` tells a repeat of a rewind."""

    call: Call
    conversation: str
    lane: str
    request: str = ""

    async def status(self) -> tuple[int, LaneStatus | None]:
        try:
            status = self.call.shown(
                await self.call.inbox.status(self.conversation, lane=self.lane)
            )
        except NotFound:
            return 0, None
        return status.seq, status.lanes[self.lane]

    async def message(self, id: str) -> Message | None:
        try:
            message: Message = self.call.shown(await self.call.inbox.message(self.conversation, id))
        except NotFound:
            return None
        if message.lane != self.lane or message.kind != "message":
            raise IdConflict(f"The id {id!r} is not that of a message in this lane. Use another.")
        return message

    async def newest_first(self, page_items: int = 50) -> AsyncIterator[Item]:
        """The lane's transcript, backwards."""
        before: Any = "end"
        while before is not None:
            try:
                page = await self.call.inbox.transcript(
                    self.conversation, before=before, limit=page_items
                )
            except NotFound:
                return
            for item in reversed(self.call.shown(page).items):
                if item.lane == self.lane:
                    yield item
            before = page.next

    async def newest_version(self, id: str) -> Message | None:
        if (first := await self.message(id)) is None or first.state in ("queued", "held"):
            return first
        _, lane = await self.status()
        for entry in lane.queue if lane else ():
            if entry.kind == "message" and client_id(entry) == id:
                return entry
        if first.state != "withdrawn":
            async for item in self.newest_first():
                if item.kind == "message" and client_id(item) == id:
                    return await self.message(item.id)
        return first

    async def send(self, written: Written) -> Message:
        """A repeat gives the newest version of the message."""
        must_allow(self.call.access, "send")
        message = await self.call.inbox.send(
            self.conversation,
            written.text or None,
            id=written.id,
            sender=self.call.access.sender,
            lane=self.lane,
            attachments=written.files,
        )
        return (await self.newest_version(written.id) if message.duplicate else None) or message

    async def find_or_send(self, written: Written) -> Message:
        """For a client that repeats its last message, perhaps as it was before an edit."""
        return await self.newest_version(written.id) or await self.send(written)

    async def edit(self, written: Written) -> Message:
        """A repeat finds the text as it should be, and changes nothing."""
        if (message := await self.newest_version(written.id)) is None:
            return await self.send(written)
        if message.text == written.text:
            return message
        if message.turn is None:
            must_allow(self.call.access, "edit")
            with suppress(AlreadyRead):
                return await self.call.inbox.edit(self.conversation, message.id, written.text)
        return await self._again(await self.message(message.id) or message, written.text)

    async def regenerate(self, written: Written, reply: str | None = None) -> Message:
        """It is a repeat if the message is being answered, or its `reply` has been replaced."""
        if (message := await self.newest_version(written.id)) is None:
            return await self.send(written)
        is_over = message.state in ("answered", "unanswered")
        if not is_over or reply not in (None, message.turn, written.id):
            return message
        return await self._again(message, None)

    async def _again(self, message: Message, text: str | None) -> Message:
        must_allow(self.call.access, "rewind")
        if message.turn is None:
            raise AlreadyRead("An operator has answered that message. Send a new one instead.")
        once = key_of(self.request or message.id, text)
        await self.call.inbox._rewind(self.conversation, message.turn, True, text, once, message.id)
        return await self.newest_version(client_id(message)) or message

    async def answer(self, question: Question, given: object) -> bool:
        """`given` is any JSON, and true or false decides an approval. False if it came too late."""
        must_allow(self.call.access, "answer")
        text = given if isinstance(given, str) else to_json(given).decode()
        if isinstance(given, bool) and (options := verdicts(question)):
            text = options[not given]
        answer, by = fitting(question, text) or text, self.call.access.sender
        try:
            await self.call.inbox.answer(self.conversation, question.id, answer, by=by)
        except Stale:
            return False
        return True
