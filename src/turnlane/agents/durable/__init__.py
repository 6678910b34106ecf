"""What the framework adapters share. An adapter only translates; the rules are here."""
