"""The processes that share a store, and the upkeep that they do."""
