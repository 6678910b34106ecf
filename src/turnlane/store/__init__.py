"""Where state is kept: one contract, with SQLite and PostgreSQL behind it."""

import re

from turnlane.core.errors import Invalid

SCHEMA = "turnlane"


def is_postgres_url(db: str) -> bool:
    return db.startswith(("postgresql://", "postgres://"))


def check_schema(name: object) -> str:
    """Return a schema's name that is safe to put in SQL, or raise `Invalid`."""
    if not isinstance(name, str) or not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", name):
        raise Invalid(
            f"The schema {name!r:.80} must be up to 63 lower-case letters, digits and underscores, "
            "and begin with neither a digit nor 'pg_'."
        )
    return name
