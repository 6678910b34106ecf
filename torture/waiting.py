"""Questions, timers and jobs under kills: an agent that waits, and its audit.

A request is a message such as `waits0.7 ask`. Whatever it waits for, one line of one reply must
in the end say `waits0.7 done`.
"""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Iterator

from torture.evidence import Evidence, Finding
from turnlane import Message, Turn

PREFIX = AGENT = "waits"
KINDS = ("ask", "timer", "spawn", "join", "join and ask")


async def agent(turn: Turn) -> str | None:
    lines = [await _serve(turn, entry) for entry in turn.messages]
    await asyncio.sleep(random.uniform(0, 0.015))
    return "\n".join(filter(None, lines)) or None


async def _serve(turn: Turn, entry: Message) -> str | None:
    name, _, kind = entry.text.partition(" ")
    match kind:
        case "ask":
            return await turn.ask(name, name)
        case "timer":
            await turn.schedule(name, f"{name} done", after=0.3)
        case "spawn":
            await turn.spawn(name, f"{name} done")
        case "join" | "join and ask":
            job = await turn.spawn(name, f"{name} {'done' if kind == 'join' else 'ask'}")
            return (await turn.join(job)).text
        case _:
            return entry.text  # a firing, a job's task or a job's result
    return None


def audit(evidence: Evidence) -> Iterator[Finding]:
    """Each request has its effect once, and each question stays the same one."""
    replies = Counter(line for text in evidence.waiting_replies for line in text.splitlines())
    sent = {line for each in evidence.of_kind("told") for line in each.texts[0].splitlines()}
    for request in evidence.requests:
        line = f"{request} done"
        if (count := replies.pop(line, 0)) > 1:
            yield Finding("repeated", f"{request} had its effect {count} times")
        elif not count or line not in sent:
            yield Finding("lost", f"nothing came of {request}")
    yield from (Finding("unbidden", f"nobody asked for {line!r}") for line in replies)
    forms: dict[tuple[str, str], set[object]] = defaultdict(set)
    for each in evidence.of_kind("asked", "told"):
        forms[each.kind, each.texts[0]].add(each.outgoing or each.texts)
    for (_, text), seen in forms.items():
        if len(seen) > 1:
            yield Finding("repeated", f"{text!r} had several ids or deadlines: {seen}")
