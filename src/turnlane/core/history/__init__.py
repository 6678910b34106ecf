"""What a conversation has said and read."""
