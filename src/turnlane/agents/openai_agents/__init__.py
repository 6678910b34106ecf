"""Runs an agent of the OpenAI Agents SDK as a turnlane agent."""

from turnlane import extras

with extras.required("openai-agents"):
    from turnlane.agents.openai_agents.dialogue import adapt

__all__ = ["adapt"]
