"""For testing your own agent, or your own door."""
