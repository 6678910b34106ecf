"""The MCPL door: a server pushes events and channel messages, and offers tools."""

from turnlane.doors.mcpl.door import Mcpl
from turnlane.doors.mcpl.routing import Event, Route

__all__ = ["Event", "Mcpl", "Route"]
