"""What an attempt sends of the past, and how that shrinks when it does not fit.

It shrinks in large steps, and where it then begins is stored. So until the next step each request
begins like the last, and the provider's prompt cache hits.
"""

from msgspec.structs import replace

from turnlane.agents.durable import past_turn
from turnlane.agents.durable.past_turn import ContextPart, PastTurn
from turnlane.agents.durable.prompt import prompt
from turnlane.agents.durable.summaries import Summaries
from turnlane.core import limits
from turnlane.core.records import Window
from turnlane.core.types import Item
from turnlane.runtime.turn import Turn

#: With base64's third on top, this stays under the 32 MB that providers take in one request.
IMAGE_BYTES = 20 * limits.MIB
LEAST_CLIP_CHARS = 200


class History:
    """`room` is how many bytes the model has for the history and the turn's own request."""

    def __init__(self, turn: Turn, framework: str, room: int, summaries: Summaries) -> None:
        self._turn, self._framework, self._room, self._summaries = turn, framework, room, summaries
        self._window = self._stored = Window(room)
        self._summary: list[Item] = []
        #: In the order that they ended, which is the order in which they are dropped.
        self._turns: list[PastTurn] = []
        self._summary_room, self._was_refused = room, False
        #: The last turn was refused or failed, so a refusal of this one may be the history's fault.
        self.is_doubted = False

    async def load(self) -> None:
        """Read it, and shrink it if it leaves no room for the turn's own request."""
        is_cut = await self._read()
        free = self._room - past_turn.cost(self._turn.messages)
        if is_cut or self._size() > free:
            goal = min(free, self._room // 2, self._size() // 2 if is_cut else free)
            await self._shrink(goal, min(free, 3 * self._room // 4), must_drop=is_cut)
        free = IMAGE_BYTES - past_turn.image_bytes(self._turn.messages)
        if (size := self._image_bytes()) > free:
            for past in self._turns:
                if past.first >= self._window.images and size > min(free, IMAGE_BYTES // 2):
                    size -= past.image_bytes
                    self._pass(past, "images")

    async def parts(self) -> list[ContextPart]:
        parts: list[ContextPart] = [await prompt(self._summary, 0)] if self._summary else []
        for past in sorted(self._turns, key=lambda past: past.first):
            parts += await past.parts(self._window)
        return parts

    async def halve(self) -> bool:
        """The provider has found it too long. False if there is nothing left to take out."""
        size = self._size()
        self._summary_room = min(self._summary_room, size + past_turn.cost(self._turn.messages))
        await self._shrink(size // 2, 3 * size // 4)
        return self._size() < size or self._give_up_the_rest()

    def drop_images(self) -> bool:
        """False if it has none."""
        had_any = self._image_bytes() > 0
        for past in self._turns if had_any else ():
            self._pass(past, "images")
        return had_any

    def drop_results(self) -> bool:
        """Keep words alone, in which a provider has nothing to refuse. False if that is no less."""
        had_any = any(past.has_data and past.last >= self._window.results for past in self._turns)
        for past in self._turns if had_any else ():
            self._pass(past, "results")
        return had_any

    def drop_words(self) -> bool:
        """The last resort, for a provider that refuses some words. False if it is not doubted."""
        had_any, self.is_doubted = self.is_doubted and bool(self._turns or self._summary), False
        if had_any:
            self._was_refused = True
            for item in self._summary:
                self._move("summary", item.position + 1)
            self._move("words", max((past.last + 1 for past in self._turns), default=0))
            self._summary = []
        return had_any

    async def keep(self) -> None:
        """The provider has taken it, so later turns begin where it does."""
        self.is_doubted = False
        if (window := self._window) != self._stored:
            await self._turn._past.narrow(window, was_refused=self._was_refused)
            self._stored = window

    async def _read(self) -> bool:
        """True if there were older items than a read takes."""
        recent = await self._turn._past.recent(self._room)
        self._window, self._stored = recent.window, recent.stored
        self._summary = [item for item in recent.items[:1] if item.kind == "summary"]
        turns = past_turn.grouped(recent.items[len(self._summary) :], self._framework)
        turns.sort(key=lambda past: past.last)
        self.is_doubted = any(past.went_wrong for past in turns[-1:]) and not self._was_refused
        # The entries of a turn that has failed again and again are no longer in the history.
        self._turns = [past for past in turns if past.entries]
        return recent.is_cut

    async def _shrink(self, goal: int, enough: int, must_drop: bool = False) -> None:
        """Bring it toward `goal`. Once it is within `enough`, nothing of a dearer kind goes."""
        older, newest = self._older(), self._turns[len(self._older()) :]
        stages = [("results", older), ("results", newest), ("images", older), ("images", newest)]
        for mark, turns in stages:
            # The newest images may well be what the next message is about.
            is_spared = (mark, turns) == ("images", newest) and self._size(newest) <= enough
            if not is_spared:
                self._shed(mark, turns, goal)
            if self._size() <= enough and not must_drop:
                return
        self._shed("words", older, goal)
        if must_drop and self._turns:
            self._move("words", min(past.first for past in self._turns))
        if self._window.words > self._stored.words:
            await self._summarise()

    async def _summarise(self) -> None:
        """Have a summary stand for the words that were dropped. They stay dropped if it fails."""
        wanted = self._window
        outcome = await self._summaries.cover(wanted.words - 1, self._summary_room)
        if outcome == "none":
            return
        is_cut = await self._read()
        if outcome != "stale" or is_cut:
            self._move("results", wanted.results)
            self._move("images", wanted.images)
        if outcome == "part" or is_cut:
            self._move("words", wanted.words)
        free = self._room - past_turn.cost(self._turn.messages)
        if self._size() > free:
            await self._shrink(min(free, self._room // 2), min(free, 3 * self._room // 4))

    def _give_up_the_rest(self) -> bool:
        """Without this, one huge message would fail the turn after it too."""
        is_shorter = False
        for past in self._turns:
            past.costs["words"] //= 4
            is_shorter |= past.clip(max(past.costs["words"], LEAST_CLIP_CHARS))
        if is_shorter:
            return True
        had_any = bool(self._turns or self._summary)
        self._turns, self._summary = [], []
        return had_any

    def _shed(self, mark: str, turns: list[PastTurn], goal: int) -> None:
        size = self._size()
        for past in turns:
            if size <= goal:
                break
            size -= past.size(self._window)
            if mark == "words" or past.costs[mark]:
                self._pass(past, mark)
            size += 0 if mark == "words" else past.size(self._window)

    def _pass(self, past: PastTurn, mark: str) -> None:
        self._move(mark, 1 + (past.first if mark == "images" else past.last))

    def _move(self, mark: str, position: int) -> None:
        self._window = replace(self._window, **{mark: max(getattr(self._window, mark), position)})
        while self._turns and self._turns[0].last < self._window.words:
            del self._turns[0]

    def _older(self) -> list[PastTurn]:
        """Those before the newest turn that has ended."""
        ended = (n for n, past in enumerate(self._turns) if past.state not in (None, "running"))
        return self._turns[: max(ended, default=max(len(self._turns) - 1, 0))]

    def _size(self, turns: list[PastTurn] | None = None) -> int:
        sizes = (past.size(self._window) for past in (self._turns if turns is None else turns))
        return past_turn.cost(self._summary) + sum(sizes)

    def _image_bytes(self) -> int:
        return sum(past.image_bytes for past in self._turns if past.first >= self._window.images)
