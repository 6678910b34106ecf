"""A turn's life, from its start to its end."""
