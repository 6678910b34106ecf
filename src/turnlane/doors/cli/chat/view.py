"""What the chat knows of its conversation. The server's status is the truth; this mirrors it."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable

from turnlane.client import Client
from turnlane.client.watcher import RemoteWatcher
from turnlane.core.errors import NotFound, ShuttingDown, StoreUnavailable
from turnlane.core.types import Item, Job, LaneStatus, Timer, Update
from turnlane.doors.cli.terminal import inert, one_line

#: Text in pieces, each with the name of its style.
Styled = list[tuple[str, str]]
Say = Callable[[Styled], Awaitable[None]]

EARLIER_ITEMS = 20
RETRY_S = 1


class View:
    """Follows one lane: `say` gets each finished line once, and `changed` is told of the rest."""

    def __init__(self, client: Client, conversation: str, lane: str) -> None:
        self.client, self.conversation, self.lane_name = client, conversation, lane
        self.lane: LaneStatus | None = None
        self.timers: list[Timer] = []
        self.jobs: list[Job] = []
        #: A number for each unread entry, which stays the same while the queue moves.
        self.numbers: dict[str, int] = {}
        self._counter = itertools.count(1)
        self._position: int | None = None
        self._streamed: tuple[str | None, int | None, str] = (None, None, "")
        self._watcher: RemoteWatcher[Update] | None = None
        self._stale = asyncio.Event()
        self._refreshing = asyncio.Lock()

    @property
    def connected(self) -> bool:
        return self._watcher is not None and self._watcher.connected

    @property
    def partial(self) -> str:
        """What the lane's unfinished turn has streamed."""
        turn = self.lane.turn if self.lane else None
        if turn is None or turn.state == "completed":
            return ""
        *attempt, text = self._streamed
        return (
            max(text, turn.partial, key=len) if attempt == [turn.id, turn.attempt] else turn.partial
        )

    @contextlib.asynccontextmanager
    async def following(self, say: Say, changed: Callable[[], None]) -> AsyncIterator[None]:
        """Keep up inside the block. Raises if there is no server to begin with."""
        self._say, self._changed = say, changed
        self._watcher = await self.client.updates(self.conversation)
        await self.refresh()
        try:
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._watch(self._watcher))
                refreshing = tasks.create_task(self._refresh_when_stale())
                yield
                watching.cancel()
                refreshing.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _watch(self, watcher: RemoteWatcher[Update]) -> None:
        while True:
            # The chat stays open however long the server is away: leaving is the person's choice.
            with contextlib.suppress(StoreUnavailable, ShuttingDown):
                async with watcher:
                    self._stale.set()
                    async for update in watcher:
                        await self._apply(update)
            await asyncio.sleep(RETRY_S)
            watcher = self._watcher = self.client.updates(self.conversation)

    async def _apply(self, update: Update) -> None:
        mine = update.lane == self.lane_name
        if update.type == "turn.delta":
            if mine:
                *attempt, text = self._streamed
                text = text if attempt == [update.turn, update.attempt] else ""
                if (update.offset or 0) <= len(text):
                    text = text[: update.offset] + (update.text or "")
                    self._streamed = (update.turn, update.attempt, text)
                    self._changed()
            return
        if update.type == "turn.activity" and mine:
            await self.refresh_if_reachable()
            await self._say([("class:note", _activity(update))])
        elif update.type == "conversation.deleted":
            self._position = None
            await self._say([("class:note", "The conversation was deleted.")])
        self._stale.set()

    async def _refresh_when_stale(self) -> None:
        while await self._stale.wait():
            self._stale.clear()
            if not await self.refresh_if_reachable():
                self._stale.set()
                await asyncio.sleep(RETRY_S)

    async def refresh_if_reachable(self) -> bool:
        try:
            await self.refresh()
        except (StoreUnavailable, ShuttingDown):
            return False
        return True

    async def refresh(self) -> None:
        """Read the status, and say what the transcript has gained."""
        async with self._refreshing:
            try:
                status = await self.client.status(self.conversation, lane=self.lane_name)
                lane = status.lanes.get(self.lane_name)
                self.timers, self.jobs = status.timers, status.jobs
                await self._say_new_items()
            except NotFound:
                lane, self._position = None, self._position or 0
                self.timers, self.jobs = [], []
            self.lane = lane
            self.numbers = {
                entry.id: self.numbers.get(entry.id) or next(self._counter)
                for entry in (lane.queue if lane else ())
            }
            if not self.numbers:
                self._counter = itertools.count(1)
            self._changed()

    async def _say_new_items(self) -> None:
        more = True
        while more:
            if self._position is None:
                page = await self.client.transcript(
                    self.conversation, before="end", limit=EARLIER_ITEMS
                )
                more, self._position = False, 0
            else:
                page = await self.client.transcript(self.conversation, after=self._position)
                more = page.next is not None
            for item in page.items:
                self._position = item.position
                await self._say(_styled(item, self.lane_name))


def _styled(item: Item, lane: str) -> Styled:
    if item.kind == "reset":
        return [("class:note", "The agent's history starts afresh here.")]
    if item.kind == "rewind":
        told = f"The agent forgets turn {item.meta['turn']} and all after it. {item.text}"
        return [("class:note", inert(told.strip()))]
    style, who = {
        "message": ("class:person", item.sender or "you"),
        "reply": ("class:agent", "agent" if item.turn else item.sender or "operator"),
        "partial": ("class:note", "agent, cut short"),
        "event": ("class:note", f"event from {item.source}"),
    }.get(item.kind, ("class:note", item.kind))
    if item.lane != lane:
        who += f" in {item.lane}"
    if item.rewound:
        style, who = "class:note", f"{who}, rewound"
    files = "".join(f" [{file.name or file.media_type}]" for file in item.attachments)
    end = "" if item.kind in ("message", "event", "feedback") else "\n"
    return [(style, f"{one_line(who)}> "), ("", inert(item.text + files) + end)]


def _activity(update: Update) -> str:
    data = update.data if isinstance(update.data, dict) else {}
    told = (update.name, data.get("name"), data.get("state"))
    return one_line("· " + " ".join(str(word) for word in told if word), 200)
