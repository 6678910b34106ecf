"""Runs a LangGraph graph, or a LangChain agent, as a turnlane agent."""

from turnlane import extras

with extras.required("langgraph"):
    from turnlane.agents.langgraph.dialogue import adapt
    from turnlane.agents.langgraph.middleware import SourceTools, source_tools

__all__ = ["SourceTools", "adapt", "source_tools"]
