"""Follows one message, or the lane's turn, to its reply, and tells a protocol what to show.

The updates only say when to look. What is shown as an outcome has been read from the store.
"""

from collections.abc import AsyncIterator
from typing import Protocol

from sse_starlette import EventSourceResponse
from starlette.responses import Response

from turnlane.core.errors import ShuttingDown, TurnlaneError
from turnlane.core.types import (
    BUSY_STATES,
    WAIT_STATES,
    Item,
    LaneStatus,
    Message,
    Question,
    TurnInfo,
    Update,
)
from turnlane.doors.answers import for_person
from turnlane.doors.http.streams import PING_S
from turnlane.doors.http.web.bubbles import RECENT_UPDATES, Bubble, Json, Tools, of_entry
from turnlane.doors.http.web.chat import Chat, client_id, going_on
from turnlane.doors.json_text import unbroken_json

_NO_NEWS = ("step.", "outbox.", "turn.activity", "timer.")


class View(Protocol):
    """A protocol's side of one stream. Each method adds to `frames`."""

    frames: list[Json]
    #: The text that the client has of the bubble, which may be from an earlier stream.
    text: str

    async def open(self) -> None: ...

    def wait(self, status: Json) -> None:
        """The message is unread, or its turn is not running."""

    def begin(self, id: str) -> None: ...

    def add_text(self, text: str) -> None: ...

    async def take_text_back(self) -> None: ...

    def tool(self, call: Json) -> None: ...

    def notice(self, item: Item) -> None: ...

    async def finish(self, last: Bubble | None, questions: list[Question]) -> None: ...

    async def fail(self, code: str, message: str) -> None: ...


def has_something_to_follow(lane: LaneStatus | None) -> bool:
    is_busy = lane and (lane.state in BUSY_STATES or lane.queued)
    return bool(is_busy or for_person(lane))


def _holding_up(lane: LaneStatus | None) -> list[Question]:
    return for_person(lane) if lane and lane.state in WAIT_STATES else []


def respond(following: "Following", headers: dict[str, str], end: bytes = b"") -> Response:
    """A disconnect ends the stream, and nothing else."""

    async def frames() -> AsyncIterator[bytes]:
        yield b": watching\n\n"
        async for batch in following.frames():
            yield b"".join(b"data: %b\n\n" % unbroken_json(frame) for frame in batch)
        yield end

    return EventSourceResponse(frames(), headers=headers, ping=PING_S, sep="\n")


class Following:
    """With no `message`, it follows `turn`, or else whatever the lane runs next."""

    def __init__(
        self, chat: Chat, view: View, message: Message | None = None, turn: str | None = None
    ) -> None:
        self._chat, self._view, self._turn = chat, view, turn
        self._message = message and message.id
        self._tools, self._notices = Tools(), dict[str, list[int]]()
        #: The lane's latest streamed attempt, its text, and how much of that has been compared.
        self._attempt: tuple[str | None, int | None] = (None, None)
        self._streamed, self._compared = "", 0
        self._seq = self._opened_at = 0
        #: The first post, and the first turn, since the stream was opened.
        self._post: int | None = None
        self._started: str | None = None
        self._has_begun = self._is_over = False
        self._told: Json | None = None

    async def frames(self) -> AsyncIterator[list[Json]]:
        view = self._view
        try:
            await view.open()
            async for _ in self._follow():
                if view.frames:
                    batch, view.frames = view.frames, []
                    yield batch
        except TurnlaneError as error:
            await view.fail(error.code, error.message)
        yield view.frames

    async def _follow(self) -> AsyncIterator[None]:
        chat = self._chat
        self._opened_at, lane = await chat.status()
        self._running = going_on(lane)
        self._seq = max(self._opened_at - RECENT_UPDATES, 0)
        async with chat.call.inbox.updates(chat.conversation, after=self._seq) as updates:

            async def take() -> bool:
                if (update := await anext(updates, None)) is None:
                    raise ShuttingDown("The server is restarting. Reconnect, and the turn goes on.")
                return await self._take(update)

            while True:
                before = self._seq
                message = await chat.message(self._message) if self._message else None
                seq, lane = await chat.status()
                while self._seq < seq or updates.ready:
                    await take()
                await self._look(message, lane, is_fresh=self._seq == before)
                yield
                if self._is_over:
                    return
                is_news = self._seq != before
                while not is_news:
                    is_news = await take()
                    if not updates.ready:
                        yield

    async def _take(self, update: Update) -> bool:
        """Returns whether the outcome may have changed."""
        self._seq = update.seq or self._seq
        if update.lane == self._chat.lane:
            update = self._chat.call.shown(update)
            is_shown = self._has_begun and update.turn == self._turn
            if update.type == "turn.delta":
                if (update.turn, update.attempt) != self._attempt or not update.offset:
                    self._attempt, self._streamed, self._compared = (
                        (update.turn, update.attempt),
                        "",
                        0,
                    )
                self._streamed += update.text or ""
                await self._show_streamed()
            elif (call := self._tools.take(update)) and update.turn == self._turn:
                self._begin()
                if is_shown:
                    self._view.tool(call)
            elif update.type == "notice.added":
                self._notices.setdefault(update.turn or "", []).append(update.position or 0)
            elif update.type == "turn.started" and self._seq > self._opened_at:
                self._started = self._started or update.turn
            elif update.type == "post.added" and self._seq > self._opened_at:
                self._post = self._post or update.position
        return update.seq is not None and not update.type.startswith(_NO_NEWS)

    def _begin(self, id: str | None = None) -> None:
        """The bubble appears only when it has something, so after what has been folded by then."""
        if not self._has_begun and (id := id or self._turn):
            self._has_begun = True
            self._view.begin(id)
            for call in self._tools.of_turn.get(id, {}).values():
                self._view.tool(call)

    async def _show_streamed(self) -> None:
        if self._turn and self._attempt[0] == self._turn:
            await self._show(self._streamed, self._compared, is_whole=False)
            self._compared = len(self._streamed)

    async def _show(self, text: str, compared: int, *, is_whole: bool) -> None:
        """Text that repeats what the client has adds nothing. Text that differs replaces it."""
        has = self._view.text
        common = len(has) if is_whole else min(len(has), len(text))
        if has[compared:common] != text[compared:common]:
            await self._view.take_text_back()
        if more := text[len(self._view.text) :]:
            self._begin()
            self._view.add_text(more)

    async def _look(self, message: Message | None, lane: LaneStatus | None, is_fresh: bool) -> None:
        """Only if it `is_fresh` were `message` and `lane` true at the same time."""
        latest = lane.turn if lane else None
        if self._message:
            self._turn = message.turn if message else None
        elif self._turn is None:
            self._turn = self._running or self._started
        if self._tools.of_turn.get(self._turn or ""):
            self._begin()
        await self._show_streamed()
        for position in self._notices.pop(self._turn or "", ()):
            self._begin()
            self._view.notice(await self._item(position))
        if not is_fresh:
            return
        if self._turn is None:
            await self._look_before_turn(message, lane)
        elif not (latest and lane and going_on(lane) == self._turn):
            await self._end_of_turn(self._turn, latest)
        elif questions := _holding_up(lane):
            self._begin()
            await self._finish(None, questions)
        else:
            self._tell({"turn": latest.id, "state": lane.state, "waiting_for": lane.waiting_for})

    async def _look_before_turn(self, message: Message | None, lane: LaneStatus | None) -> None:
        if message:
            about = {"state": message.state, "waiting_for": message.waiting_for}
            self._tell({"message": client_id(message), **about})
        if post := await self._its_post(message):
            self._begin(post.id)
            await self._show(post.text, 0, is_whole=True)
            await self._finish(of_entry(post, "posted"), [])
        elif self._message:
            # Only the person can move it, and a client that is streaming sends no answer.
            questions = _holding_up(lane)
            if message is None or message.state != "queued" or questions:
                await self._finish(None, questions)
        elif questions := for_person(lane):
            self._begin(questions[0].id)
            await self._finish(None, questions)
        elif not has_something_to_follow(lane):
            await self._finish(None, [])

    async def _its_post(self, message: Message | None) -> Item | None:
        if self._post and (message is None or message.waiting_for == "operator"):
            return await self._item(self._post)
        post = None
        if message and message.state == "answered":
            async for item in self._chat.newest_first():
                if item.id == message.id:
                    break
                post = item if item.kind == "reply" and item.turn is None else post
        return post

    async def _end_of_turn(self, turn: str, latest: TurnInfo | None) -> None:
        last = Bubble(turn, "assistant", about={"state": "completed"})
        if latest and latest.id == turn:
            last.text, last.about["state"] = latest.partial, latest.state
        async for item in self._chat.newest_first():
            if item.turn == turn and item.kind != "notice":
                last.about["state"] = item.turn_state
                if item.kind in ("reply", "partial"):
                    last.text, last.files = item.text, item.attachments
                break
        await self._show(last.text, 0, is_whole=True)
        if last.files:
            self._begin()
        by_person = not latest or latest.id != turn or latest.cause in ("stop", "superseded")
        if last.about["state"] == "completed" or (last.about["state"] != "failed" and by_person):
            await self._finish(last, [])
            return
        self._is_over = True
        cause = latest.error if latest and latest.id == turn else None
        told = (
            "The agent could not answer" if last.about["state"] == "failed" else "The turn was cut"
        )
        await self._view.fail(last.about["state"], f"{told}: {cause}" if cause else f"{told}.")

    async def _finish(self, last: Bubble | None, questions: list[Question]) -> None:
        self._is_over = True
        await self._view.finish(last, questions)

    def _tell(self, status: Json) -> None:
        if status != self._told:
            self._told = status
            self._view.wait(status)

    async def _item(self, position: int) -> Item:
        chat = self._chat
        page = await chat.call.inbox.transcript(chat.conversation, after=position - 1, limit=1)
        item: Item = chat.call.shown(page.items[0])
        return item
