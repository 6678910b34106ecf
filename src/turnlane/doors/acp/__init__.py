"""An ACP agent on stdio, through which an editor talks to a turnlane server."""

from turnlane.extras import required

with required("acp"):
    from turnlane.doors.acp.door import serve

__all__ = ["serve"]
