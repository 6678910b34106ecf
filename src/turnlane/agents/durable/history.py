"""Rebuilds a model's history from the transcript, in whole turns, with a result for every call."""

from collections.abc import Iterable, Sequence

from turnlane.agents.durable import record
from turnlane.agents.durable.prompt import Entry, Prompt, notice, prompt
from turnlane.agents.durable.record import Response
from turnlane.core import limits
from turnlane.core.types import Item
from turnlane.runtime.turn import Turn

#: What a model is sent, in order. Each of a response's calls has its `result`.
ContextPart = Prompt | Response

#: On the cautious side for prose and code. Where it is not, the provider says so.
BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 1500


class PastTurn:
    """One turn of the transcript, from any lane."""

    def __init__(self, items: list[Item], framework: str) -> None:
        self._id, self._state = items[-1].turn, items[-1].turn_state
        self.entries = [item for item in items if item.kind not in ("reply", "partial")]
        self._responses = [response for item in items for response in _responses(item)]
        for response in self._responses:
            if response.framework != framework:
                response.native = None
            for call in response.calls:
                call.result = record.NOT_RUN if call.result is None else call.result

    def tokens(self) -> int:
        texts = [response.text for response in self._responses]
        texts += [f"{c.arguments}{c.result}" for r in self._responses for c in r.calls]
        return estimate(self.entries) + _tokens(texts)

    async def parts(self, image_bytes: int) -> list[ContextPart]:
        """Its responses, with each entry where the model first saw it."""
        parts: list[ContextPart] = []
        shown = 0
        for response in [*self._responses, None]:
            seen = count_through(self.entries, response.after if response else None)
            if seen > shown:
                left = image_bytes - image_size(parts)
                parts.append(await prompt(self.entries[shown:seen], left))
                shown = seen
            if response and (response.text or response.calls):
                parts.append(response)
        if self._state == "running":
            parts.append(notice(f"{self._id}/end", "Another turn is answering the above."))
        elif self._state != "completed":
            parts.append(notice(f"{self._id}/end", "The turn above was cut off before its end."))
        return parts


async def newest_turns(turn: Turn, framework: str, tokens: int) -> list[PastTurn]:
    """The newest whole turns that fit in `tokens`, oldest first.

    Lanes write side by side, so items are grouped by turn, in the order that the turns began.
    """
    items = await turn.history(limit=limits.PAGE_ITEMS)
    by_turn: dict[str | None, list[Item]] = {}
    for item in items:
        if item.kind not in ("notice", "reset"):
            by_turn.setdefault(item.turn, []).append(item)
    groups = list(by_turn.values())
    if len(items) == limits.PAGE_ITEMS:
        del groups[:1]  # it may begin before the page does
    kept: list[PastTurn] = []
    for group in reversed(groups):
        past = PastTurn(group, framework)
        if (tokens := tokens - past.tokens()) < 0:
            break
        if past.entries:  # a reset in mid-turn leaves a reply to nothing
            kept.append(past)
    return kept[::-1]


async def to_parts(turns: list[PastTurn], image_bytes: int) -> list[ContextPart]:
    """The turns as parts. The newest have first call on `image_bytes`."""
    parts: list[ContextPart] = []
    for past in reversed(turns):
        older = await past.parts(image_bytes)
        image_bytes -= image_size(older)
        parts[:0] = older
    return parts


def count_through(entries: Sequence[Entry], id: str | None) -> int:
    """How many entries there are up to and including `id`: all of them, if it is none's."""
    return next((n for n, entry in enumerate(entries, 1) if entry.id == id), len(entries))


def estimate(entries: Sequence[Entry]) -> int:
    """About how many tokens the entries take."""
    files = sum(len(entry.attachments) for entry in entries)
    return _tokens(entry.text for entry in entries) + files * IMAGE_TOKENS


def image_size(parts: Iterable[ContextPart]) -> int:
    return sum(len(i.data) for part in parts if isinstance(part, Prompt) for i in part.images)


def _tokens(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) for text in texts) // BYTES_PER_TOKEN


def _responses(item: Item) -> list[Response]:
    if item.kind == "reply":
        return record.from_reply(item.data) or [Response(item.text)]
    if item.kind != "partial":
        return []
    finished = list(record.from_partial(item.data))
    unfinished = item.text
    for response in finished:
        before, found, after = unfinished.partition(response.text or "\0")
        unfinished = after if found else before
    return [*finished, Response(unfinished.strip())]
