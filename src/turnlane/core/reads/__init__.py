"""What callers see. Nothing here changes state."""
