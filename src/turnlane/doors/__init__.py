"""Ways in. A door translates; it holds no queue and no rule."""

from turnlane.core.errors import Repeated
from turnlane.inbox.port import Door, Port

__all__ = ["Door", "Port", "Repeated"]
