"""Where state is kept: one contract, with SQLite and PostgreSQL behind it."""


def is_postgres_url(db: str) -> bool:
    return db.startswith(("postgresql://", "postgres://"))
