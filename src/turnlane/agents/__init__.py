"""Ready-made agents, and adapters for agents built with a framework."""
