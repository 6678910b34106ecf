"""The web chat protocols, the AI SDK's and AG-UI. Each is a view of one lane."""

from turnlane.doors.http.web import ag_ui, ai_sdk

__all__ = ["ag_ui", "ai_sdk"]
