"""For testing your own agent. `turnlane.testing.doors` is for testing your own door."""

from turnlane.testing.crashes import Finding, crash_at_each_commit
from turnlane.testing.rig import Rig

__all__ = ["Finding", "Rig", "crash_at_each_commit"]
