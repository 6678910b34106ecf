"""`Inbox`, with its commands and its reads, and the `Port` through which a door uses them."""

from turnlane.inbox.inbox import Inbox

__all__ = ["Inbox"]
