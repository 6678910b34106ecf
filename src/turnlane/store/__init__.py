"""Where state is kept: one contract, with SQLite and PostgreSQL behind it."""
