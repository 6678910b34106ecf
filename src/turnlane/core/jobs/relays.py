"""Turns a relay that is being delivered into a command for the conversation that it goes to."""

from turnlane.core.content import Content
from turnlane.core.jobs import children, parents
from turnlane.core.machine.command import Command
from turnlane.core.records.jobs import Cancelled, Changed, Ended, Erased, Relay, Spawned


def command_for(relay: Relay, sender: str, receiver: str, content: Content) -> Command[object]:
    """A relay is delivered at least once, so each of these changes nothing when it is repeated."""
    match relay:
        case Spawned():
            return children.BeginJob(receiver, relay, content)
        case Cancelled():
            return children.EndJob(receiver, sender)
        case Erased():
            return children.EraseJob(receiver)
        case Changed():
            return parents.JobChanged(receiver, sender, relay)
        case Ended():
            return parents.JobEnded(receiver, sender, relay.outcome, content)
