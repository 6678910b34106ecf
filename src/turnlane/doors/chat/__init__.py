"""What every chat platform's door needs. A platform adds receiving, sending and formatting."""

from turnlane.doors.chat.arrival import Arrival, File
from turnlane.doors.chat.door import ChatDoor
from turnlane.doors.chat.formatting import Formatted, Span
from turnlane.doors.chat.platform import Disconnected, Part

__all__ = ["Arrival", "ChatDoor", "Disconnected", "File", "Formatted", "Part", "Span"]
