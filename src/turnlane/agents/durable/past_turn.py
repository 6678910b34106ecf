"""Rebuilds the turns of the transcript for a model, each with a result for every call."""

from collections.abc import Iterable, Iterator, Sequence

from turnlane.agents.durable import record
from turnlane.agents.durable.endings import NOTICES
from turnlane.agents.durable.prompt import IMAGE_TYPES, Entry, Prompt, label, notice, prompt, quote
from turnlane.agents.durable.record import Response
from turnlane.core.records import Window
from turnlane.core.types import Item

#: What a model is sent, in order. Each of a response's calls has its `result`.
ContextPart = Prompt | Response

#: On the cautious side for prose and code. Where it is not, the provider says so.
BYTES_PER_TOKEN = 3
#: What an image, and the frame around any message, take of the context, in such bytes.
IMAGE_COST, FRAME_COST = 1500 * BYTES_PER_TOKEN, 4 * BYTES_PER_TOKEN

_LEFT_OUT = "A turn is left out here, because the model declined to answer it."


class PastTurn:
    """One turn of the transcript, from any lane, or one item that belongs to none."""

    def __init__(self, items: list[Item], framework: str) -> None:
        self.id, self.state = items[-1].turn, items[-1].turn_state
        self.first = items[0].position
        self.last = max((i.position for i in items if i.kind != "notice"), default=self.first)
        # A post is no words of the model's own.
        ends = [item for item in items if item.turn and item.kind in ("reply", "partial")]
        self.entries = [item for item in items if item.kind != "notice" and item not in ends]
        self._said = [Response(item.text) for item in ends]
        self._responses = [response for item in ends for response in _responses(item)]
        for response in self._responses:
            if response.framework != framework:
                response.native = None
            for call in response.calls:
                call.result = record.NOT_RUN if call.result is None else call.result
        notices = {item.text for item in items if item.kind == "notice"}
        self._is_cut = NOTICES["cut"] in notices
        # A provider that is shown the same words again refuses again.
        self._is_refused = NOTICES["refused"] in notices
        self.went_wrong = self._is_refused or self.state in ("interrupted", "failed")
        self.has_data = any(item.data is not None for item in ends)
        shown = [] if self._is_refused else self.entries
        self.image_bytes = image_bytes(shown)
        words = cost(shown) - (images := _images_cost(shown)) + _responses_cost(self._said)
        results = _responses_cost(self._responses) - _responses_cost(self._said)
        #: What each of a window's marks saves by passing this turn.
        self.costs = {"words": words, "images": images, "results": max(results, 0)}

    def size(self, window: Window) -> int:
        size = self.costs["words"]
        size += self.costs["images"] if self.first >= window.images else 0
        return size + (self.costs["results"] if self.last >= window.results else 0)

    def clip(self, chars: int) -> bool:
        """Cut each of its texts short. False if none was longer."""
        texts: list[Item | Response] = [*self.entries, *self._said]
        for one in (long := [one for one in texts if len(one.text) > 2 * chars]):
            one.text = record.clip(one.text, chars)
        return bool(long)

    async def parts(self, window: Window) -> list[ContextPart]:
        """Its responses, with each entry where the model first saw it."""
        responses = self._responses if self.last >= window.results else self._said
        if self._is_refused:
            called = sorted({call.name for response in responses for call in response.calls})
            acts = f" It called {', '.join(called)}." if called else ""
            return [notice(f"{self.id}/end", _LEFT_OUT + acts)]
        parts: list[ContextPart] = []
        shown, images = 0, self.image_bytes if self.first >= window.images else 0
        for response in [*responses, None]:
            seen = count_through(self.entries, response.after if response else None)
            if seen > shown:
                parts.append(await prompt(self.entries[shown:seen], images))
                shown = seen
            if response and (response.text.strip() or response.calls):
                parts.append(response)
        return [*parts, notice(f"{self.id}/end", end)] if (end := self._end()) else parts

    def words(self) -> Iterator[str]:
        """What was said in it, for a summary."""
        if not self._is_refused:
            yield from map(label, self.entries)
            yield from (quote("Your reply", said.text) for said in self._said if said.text)

    def _end(self) -> str | None:
        if self.state == "running":
            return "Another turn is answering the above."
        if self._is_cut:
            return "The answer above reached the length limit before its end."
        return (
            None
            if self.state in ("completed", None)
            else "The turn above was cut off before its end."
        )


def grouped(items: Iterable[Item], framework: str) -> list[PastTurn]:
    """Lanes write side by side, so items are grouped by turn, in the order that the turns began."""
    groups: dict[str | int, list[Item]] = {}
    for item in items:
        if item.kind != "reset" and (item.turn or item.kind != "notice"):
            groups.setdefault(item.turn or item.position, []).append(item)
    return [PastTurn(group, framework) for group in groups.values()]


def count_through(entries: Sequence[Entry], id: str | None) -> int:
    """How many entries there are up to and including `id`: all of them, if it is none's."""
    return next((n for n, entry in enumerate(entries, 1) if entry.id == id), len(entries))


def cost(entries: Sequence[Entry]) -> int:
    """About how much of the context the entries take, in bytes."""
    return _texts_cost(map(label, entries)) + _images_cost(entries)


def image_bytes(entries: Sequence[Entry]) -> int:
    return sum(_image_sizes(entries))


def _image_sizes(entries: Sequence[Entry]) -> list[int]:
    files = (file for entry in entries for file in entry.attachments)
    return [file.size for file in files if file.size and file.media_type in IMAGE_TYPES]


def _images_cost(entries: Sequence[Entry]) -> int:
    return len(_image_sizes(entries)) * IMAGE_COST


def _responses_cost(responses: list[Response]) -> int:
    calls = [f"{c.name}{c.arguments}{c.result}" for r in responses for c in r.calls]
    return _texts_cost([*(response.text for response in responses), *calls])


def _texts_cost(texts: Iterable[str]) -> int:
    return sum(len(text.encode()) + FRAME_COST for text in texts)


def _responses(item: Item) -> list[Response]:
    if item.kind == "reply":
        return record.from_reply(item.data) or [Response(item.text)]
    finished = list(record.from_partial(item.data))
    unfinished = item.text
    for response in finished:
        before, found, after = unfinished.partition(response.text or "\0")
        unfinished = after if found else before
    return [*finished, Response(unfinished.strip())]
