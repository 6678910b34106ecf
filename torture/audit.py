"""Holds the store and the journal against what callers were told. It trusts none of the code."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from torture import head_start, operating, waiting
from torture.evidence import Evidence, Finding
from torture.worker import SEPARATOR
from turnlane.core.types import Item, Status


def audit(evidence: Evidence) -> list[Finding]:
    """Every broken promise that the evidence shows."""
    checks = (_entries, _order, _reads, _replies, _steps, _outbox, _overlaps, _holds, _rest)
    others = (waiting.audit, head_start.audit, operating.audit)
    return [finding for check in (*checks, *others) for finding in check(evidence)]


def is_settled(status: Status) -> bool:
    """Whether a conversation has nothing left to run, read or deliver."""
    lanes = status.lanes.values()
    busy = any(lane.state != "idle" or lane.queue for lane in lanes)
    return not (
        busy or status.timers or status.jobs or status.outbox.pending or status.outbox.failed
    )


def _name(text: str) -> str:
    return text.partition(" ")[0]


def _entries(evidence: Evidence) -> Iterator[Finding]:
    """Each entry is in its lane's transcript once, as last acknowledged, unless it was removed."""
    stored: dict[tuple[str, str, str], list[Item]] = defaultdict(list)
    for conversation, item in evidence.stored("message", "event"):
        stored[conversation, item.lane, _name(item.text)].append(item)
    queued = {
        _name(entry.text)
        for status in evidence.statuses.values()
        for lane in status.lanes.values()
        for entry in lane.queue
    }
    for entry in evidence.entries:
        items = stored.pop((entry.conversation, entry.lane, entry.name), [])
        if entry.forgotten:
            yield Finding("lost", f"{entry.name} was acknowledged, and then not known")
        elif entry.gone:
            if items:
                yield Finding("unbidden", f"{entry.name} was removed, yet is in the transcript")
        elif not items:
            yield Finding("stranded" if entry.name in queued else "lost", f"{entry.name} is unread")
        elif len(items) > 1:
            yield Finding("repeated", f"{entry.name} is in the transcript {len(items)} times")
        elif items[0].text not in entry.texts:
            yield Finding("lost", f"{entry.name} reads {items[0].text!r}, not {entry.texts}")
        elif entry.rank is not None and items[0].turn_state != "completed":
            yield Finding("stranded", f"the turn of {entry.name} is {items[0].turn_state}")
    for conversation, lane, name in stored:
        yield Finding("unbidden", f"nobody sent {name} to {conversation}.{lane}")


def _order(evidence: Evidence) -> Iterator[Finding]:
    """A lane's entries are read in the order in which they were acknowledged."""
    ranks = {entry.name: entry.rank for entry in evidence.entries}
    newest: dict[tuple[str, str], int] = {}
    for conversation, item in evidence.stored("message", "event"):
        if (rank := ranks.get(_name(item.text))) is not None:
            if rank < newest.get((conversation, item.lane), 0):
                yield Finding("reordered", f"{item.text} was read after a later entry")
            newest[conversation, item.lane] = rank


def _reads(evidence: Evidence) -> Iterator[Finding]:
    """What an agent saw is what the transcript has, for that turn and no other."""
    readers = {item.text: item.turn for _, item in evidence.stored("message", "event")}
    for line in evidence.of_kind("began", "folded"):
        for text in line.texts:
            if text not in readers:
                yield Finding("unbidden", f"an agent saw {text!r}, which no transcript has")
            elif readers[text] != line.turn:
                yield Finding("repeated", f"turns {line.turn} and {readers[text]} read {text}")
    attempts = Counter((x.conversation, x.turn, x.attempt) for x in evidence.of_kind("began"))
    yield from (Finding("repeated", f"attempt {key}") for key, n in attempts.items() if n > 1)


def _replies(evidence: Evidence) -> Iterator[Finding]:
    """A completed turn has one reply, from an agent that saw all its entries, in order."""
    read: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    replies: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for conversation, item in evidence.stored("message", "event", "reply"):
        if item.turn_state == "completed":
            (replies if item.kind == "reply" else read)[conversation, item.turn].append(item.text)
    for turn in read.keys() | replies.keys():
        if len(replies[turn]) > 1:
            yield Finding("repeated", f"turn {turn} has {len(replies[turn])} replies")
        elif replies[turn] != [SEPARATOR.join(read[turn])]:
            yield Finding("lost", f"turn {turn} read {read[turn]}, and answered {replies[turn]}")


def _steps(evidence: Evidence) -> Iterator[Finding]:
    """A step has its effect at most once, and every attempt gets the result of that run."""
    ran: dict[tuple[str, str], int] = {}
    for line in evidence.of_kind("effect", "result"):
        turn = line.conversation, line.turn
        if line.kind == "effect":
            if turn in ran:
                yield Finding("repeated", f"the step of turn {turn} had its effect again")
            ran[turn] = line.attempt
        elif line.texts != (str(ran.get(turn)),):
            yield Finding("lost", f"the step of turn {turn} gave a result that it never had")


def _outbox(evidence: Evidence) -> Iterator[Finding]:
    """Each reply is delivered, in order, and a second time only under the same id."""
    positions = {item.text: item.position for _, item in evidence.stored("reply")}
    ids: dict[str, str] = {}
    sent: dict[str, list[int]] = defaultdict(list)
    for line in evidence.of_kind("delivered"):
        (text,) = line.texts
        if text not in positions:
            yield Finding("unbidden", f"the reply {text!r} went out, but is not stored")
            continue
        if ids.setdefault(text, line.outgoing) != line.outgoing:
            yield Finding("repeated", f"the reply {text!r} went out under two ids")
        sent[line.conversation].append(positions[text])
    for text in positions.keys() - ids.keys():
        yield Finding("lost", f"the reply {text!r} never went out")
    for conversation, order in sent.items():
        if any(later < earlier for earlier, later in pairwise(order)):
            yield Finding("reordered", f"the replies of {conversation} went out of order")


def _overlaps(evidence: Evidence) -> Iterator[Finding]:
    """Once an attempt has begun, no earlier one in its lane shows a sign of life."""
    live: dict[tuple[str, str], tuple[str, int]] = {}
    for line in evidence.of_kind("began", "folded", "effect", "result", "ended"):
        lane, attempt = (line.conversation, line.lane), (line.turn, line.attempt)
        if line.kind == "began":
            live[lane] = attempt
        elif live.get(lane) != attempt:
            yield Finding("overlapped", f"in {lane}, {attempt} ran on beside {live.get(lane)}")


def _holds(evidence: Evidence) -> Iterator[Finding]:
    """A message that a person saw held is not read until they release it."""
    held: dict[str, set[str]] = defaultdict(set)
    for line in evidence.of_kind("held", "releasing", "began", "folded"):
        if line.kind == "held":
            held[line.conversation].update(line.texts)
        elif line.kind == "releasing":
            held[line.conversation].clear()
        else:
            for text in held[line.conversation].intersection(line.texts):
                yield Finding("unbidden", f"{text} was held, and was read without a person")


def _rest(evidence: Evidence) -> Iterator[Finding]:
    """With the kills over, everything has finished."""
    for conversation, status in evidence.statuses.items():
        if not is_settled(status):
            lanes = {name: (lane.state, len(lane.queue)) for name, lane in status.lanes.items()}
            yield Finding("stranded", f"{conversation} is left at {lanes}, {status.outbox}")
