"""Queues the events that the inbox itself makes: a firing, a job's task and a job's result."""

from turnlane.core.content import Content
from turnlane.core.events import subjects
from turnlane.core.lanes import lines
from turnlane.core.lanes.sending import new_entry
from turnlane.core.machine.state import State
from turnlane.core.records import Address, Event, Lane, LineName


def queue_event(
    state: State,
    lane: Lane,
    line: LineName,
    content: Content,
    *,
    source: str,
    id: str,
    address: Address | None = None,
) -> str:
    """Returns its entry's id."""
    entry = new_entry(state, lane.name, f"e{state.host.new_id():x}", content)
    entry.kind, entry.source, entry.address, entry.event = "event", source, address, Event(id)
    lines.enter(state, lane, entry, line)
    subjects.log(state, "event.queued", entry)
    return entry.id
