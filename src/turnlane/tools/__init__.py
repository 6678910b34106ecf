"""Ready-made tools for a model, which act on its own conversation: `Inbox(..., tools=[...])`."""

from turnlane.tools.escalation import Escalation
from turnlane.tools.jobs import Jobs
from turnlane.tools.timers import Timers

__all__ = ["Escalation", "Jobs", "Timers"]
