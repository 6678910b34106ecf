"""A lane's queue, when it is due, and a person's controls of it."""
