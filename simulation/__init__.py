"""A deterministic simulator: the real core and runtime under faults, on a virtual clock."""
