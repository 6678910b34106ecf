"""The HTTP door: JSON routes and server-sent events in front of an inbox."""

from turnlane.doors.http.app import mount

__all__ = ["mount"]
