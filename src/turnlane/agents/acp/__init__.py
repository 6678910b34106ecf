"""Puts turnlane's queue in front of any ACP agent."""

from turnlane.extras import required

with required("acp"):
    from turnlane.agents.acp.adapter import AcpAgent, adapt
    from turnlane.agents.acp.errors import AgentError

__all__ = ["AcpAgent", "AgentError", "adapt"]
