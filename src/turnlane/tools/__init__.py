"""Ready-made tools for a model, which act on its own conversation: `Inbox(..., tools=[...])`."""

from turnlane.tools.jobs import Jobs
from turnlane.tools.timers import Timers

__all__ = ["Jobs", "Timers"]
