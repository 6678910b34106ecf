"""Ways in. A door translates; it holds no queue and no rule."""
