"""Takeovers, posts, compaction and rewind under kills: a plain agent, and the audit.

The callers add a line to the journal for each answer that they get, a repeat's included.
"""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Iterator

from torture.evidence import Evidence, Finding
from turnlane import Turn

PREFIX = AGENT = "operated"


async def agent(turn: Turn) -> str:
    """It has no step, so that no takeover blocks its lane."""
    await turn.stream("Working")
    await asyncio.sleep(random.uniform(0, 0.05))
    return f"Reply of {turn.id}"


def audit(evidence: Evidence) -> Iterator[Finding]:
    for check in (_stored_once, _posts_delivered, _takeovers, _rewinds):
        yield from check(evidence)
    for line in evidence.of_kind("refused"):
        yield Finding("lost", f"in {line.conversation}, a sound command was refused: {line.texts}")


def _stored_once(evidence: Evidence) -> Iterator[Finding]:
    """Each post and summary is stored once, at the position that every answer gave."""
    positions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for conversation, items in evidence.operated.items():
        for item in items:
            positions[conversation, item.text].append(item.position)
    for line in evidence.of_kind("posted", "compacted"):
        text, position = line.texts
        if len(stored := positions[line.conversation, text]) > 1:
            yield Finding("repeated", f"{text} is stored at {stored}")
        elif stored != [int(position)]:
            yield Finding("lost", f"{text} is not stored at {position}")


def _posts_delivered(evidence: Evidence) -> Iterator[Finding]:
    ids: dict[str, set[str]] = defaultdict(set)
    for line in evidence.of_kind("went_out"):
        ids[line.texts[0]].add(line.outgoing)
    for text in {line.texts[0] for line in evidence.of_kind("posted")}:
        if not ids[text]:
            yield Finding("lost", f"the post {text} never went out")
        elif len(ids[text]) > 1:
            yield Finding("repeated", f"the post {text} went out under {len(ids[text])} ids")


def _takeovers(evidence: Evidence) -> Iterator[Finding]:
    """No turn reads or replies between a takeover's answer and the call that hands back.

    The partial of the turn that it ended may be there, since a post that closes the turn adds it.
    """
    for line in evidence.of_kind("taken_over"):
        first, last = map(int, line.texts)
        for item in evidence.operated[line.conversation]:
            if first < item.position <= last and item.turn and item.kind != "partial":
                where = f"{line.conversation} at {item.position}"
                yield Finding("unbidden", f"a turn's {item.kind} is inside a takeover, in {where}")


def _rewinds(evidence: Evidence) -> Iterator[Finding]:
    """Each rewind is stored once and hides its turn. Each message is read as often as sent."""
    for conversation, items in evidence.operated.items():
        lines = {x for x in evidence.of_kind("sent", "rewound") if x.conversation == conversation}
        turns = {line.turn for line in lines if line.kind == "rewound"}
        promised = Counter(text for line in lines for text in line.texts)
        promised.update(f"the rewind of {turn}" for turn in turns)
        stored = Counter(item.text for item in items if item.kind == "message")
        stored.update(f"the rewind of {x.meta['turn']}" for x in items if x.kind == "rewind")
        for what in promised - stored:
            yield Finding("lost", f"{conversation} lacks {what}")
        for what in stored - promised:
            yield Finding("repeated", f"{conversation} has {what} {stored[what]} times")
        for item in items:
            if item.turn and item.rewound != (item.turn in turns):
                kind = "unbidden" if item.rewound else "lost"
                yield Finding(kind, f"{conversation} at {item.position}: rewound is {item.rewound}")
