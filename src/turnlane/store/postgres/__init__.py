"""The store in PostgreSQL, which any number of processes share."""
