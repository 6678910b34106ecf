"""A Telegram bot in front of an inbox."""

from turnlane.doors.telegram.door import Telegram

__all__ = ["Telegram"]
