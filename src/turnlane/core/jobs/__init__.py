"""Jobs: conversations that a turn starts, and that report back to it through the outbox."""
