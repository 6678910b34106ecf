"""Real workers under load, random SIGKILLs, and an audit against what callers were told."""
