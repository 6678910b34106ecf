"""The machinery that every rule runs on: commands, state, batches and effects."""
