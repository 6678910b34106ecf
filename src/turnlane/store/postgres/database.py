"""Opens a PostgreSQL database as a store: reaches it, checks that it is ours, and migrates it."""

import os
import re
from contextlib import suppress
from typing import Any

import asyncpg

from turnlane.core.errors import StoreUnavailable
from turnlane.store import migrations
from turnlane.store.postgres.statements import CLOCK

CONNECT_S = 10
OLDEST_SERVER = 13
#: Held while migrating, so that workers that start together take turns. It spells "TLNE".
MIGRATION_LOCK = 0x544C4E45
MIGRATION_IDLE_MS = 30_000
DEADLOCK_TRIES = 10

POOLER_ADVICE = (
    "A connection pooler, such as PgBouncer in transaction mode, is not keeping prepared "
    "statements. Use its session mode, or PgBouncer 1.21 or later with max_prepared_statements."
)

#: All the ways in which asyncpg says that the server failed, refused or went away.
FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

_MALFORMED = (
    "The database URL is not valid. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
    "percent-encode any of @ / ? # % [ ] in the password."
)
_URL = re.compile(r"postgres(?:ql)?://(?:[^@/?#]*@)?(?P<place>[^@?#]*)(?:\?(?P<options>[^#]*))?")


def place(url: str) -> str:
    """Name a database with no part of its password. Raises `StoreUnavailable` for a bad URL."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise StoreUnavailable(_MALFORMED)
    # With a later "@", what looks like the host may be the start of a password.
    if not parts["place"] or "@" in (parts["options"] or ""):
        return "PostgreSQL"
    return f"PostgreSQL at {parts['place']}"


def options(silence_ms: int | None = None) -> dict[str, Any]:
    """What every connection is opened with. Others end one that is silent for longer in a call."""
    name = f"turnlane {os.getpid()}" + (f" silence={silence_ms}ms" if silence_ms else "")
    return {
        "timeout": CONNECT_S,
        "statement_cache_size": 256,
        "max_cached_statement_lifetime": 0,
        "max_cacheable_statement_size": 0,
        "server_settings": {"application_name": name},
    }


def reason(error: BaseException) -> str:
    """Why a call failed, in one line, without the rows that a server's detail may quote."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


async def connect(url: str) -> "asyncpg.Connection[Any]":
    """One connection, or `StoreUnavailable` with the cause and no password."""
    where = place(url)
    try:
        connection: asyncpg.Connection[Any] = await asyncpg.connect(url, **options())
    except (ValueError, OverflowError, IndexError):
        # The parser's own message quotes the part that it could not read.
        raise StoreUnavailable(_MALFORMED) from None
    except FAILURES as error:
        raise StoreUnavailable(
            f"Cannot connect to {where}: {reason(error)}. "
            "Check the URL, and that the server is running."
        ) from None
    return connection


async def migrate(
    connection: "asyncpg.Connection[Any]",
    where: str,
    schema: str,
    *,
    is_worker: bool,
    now: float | None = None,
) -> None:
    """Bring the schema to the present format in one transaction, or raise and change nothing.

    That cuts the turns of any older worker. So only a worker, which takes them over, may do it.
    """
    try:
        _check_server(connection, where)
        for tries_left in reversed(range(DEADLOCK_TRIES)):
            try:
                async with connection.transaction(isolation="read_committed"):
                    return await _migrate(connection, where, schema, is_worker, now)
            except asyncpg.DeadlockDetectedError:  # with an older process's batch
                if not tries_left:
                    raise
    except FAILURES as error:
        raise StoreUnavailable(
            f"Cannot set up the schema {schema} in {where}: {reason(error)}. "
            + (
                POOLER_ADVICE
                if is_pooler_fault(error)
                else "The role must own that schema, or be allowed to create it."
            )
        ) from None


async def _migrate(
    connection: "asyncpg.Connection[Any]",
    where: str,
    schema: str,
    is_worker: bool,
    now: float | None,
) -> None:
    await connection.execute(
        f"SET LOCAL idle_in_transaction_session_timeout = {MIGRATION_IDLE_MS};"
        "SET LOCAL statement_timeout = 0; SET LOCAL synchronous_commit = on;"
        f'SET LOCAL search_path = "{schema}"; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})'
    )
    if await connection.fetchval("SHOW transaction_read_only") == "on":
        raise StoreUnavailable(f"{where} is read-only. Give the URL of the primary.")
    version = await _format_of(connection, where, schema)
    if version > migrations.FORMAT:
        raise migrations.newer_format(where, version)
    if version == migrations.FORMAT:
        return
    if version and not is_worker:
        await _refuse_under_a_worker(connection, where, version, now)
    # Each batch reads this table first. The lock waits for those in flight, and holds the next.
    await connection.execute("LOCK format")
    plan = migrations.plan("postgres", version)
    with suppress(StopIteration):
        statement = next(plan)
        while True:
            rows: list[Any] = []
            if statement.each is None:
                rows = await connection.fetch(statement.text, *statement.parameters)
            else:
                await connection.executemany(statement.text, statement.each)
            statement = plan.send(rows)
    await connection.execute(f"UPDATE format SET version = {migrations.FORMAT}")


async def _refuse_under_a_worker(
    connection: "asyncpg.Connection[Any]", where: str, version: int, now: float | None
) -> None:
    live = f"SELECT count(*) FROM workers WHERE expires > coalesce($1, {CLOCK})"
    if await connection.fetchval(live, now):
        raise StoreUnavailable(
            f"{where} has format {version}, and a worker of an older turnlane is running on it. "
            f"An inbox with no agent will not migrate it to format {migrations.FORMAT} under that "
            "worker. Upgrade the workers first."
        )


def is_pooler_fault(error: BaseException) -> bool:
    """Whether a prepared statement was missing, or another's was there: the session has changed."""
    lost = (asyncpg.InvalidSQLStatementNameError, asyncpg.DuplicatePreparedStatementError)
    return isinstance(error, lost)


def _check_server(connection: "asyncpg.Connection[Any]", where: str) -> None:
    if (major := connection.get_server_version().major) < OLDEST_SERVER:
        raise StoreUnavailable(f"{where} is version {major}. Use {OLDEST_SERVER} or later.")
    if (encoding := connection.get_settings().server_encoding) not in ("UTF8", "SQL_ASCII"):
        raise StoreUnavailable(
            f"{where} has the encoding {encoding}, which cannot hold every id. "
            "Create the database with ENCODING 'UTF8'."
        )


async def _format_of(connection: "asyncpg.Connection[Any]", where: str, schema: str) -> int:
    """The schema's format. One that is missing or empty becomes format 0."""
    tables = await connection.fetchval(
        "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = schema.oid) "
        "FROM pg_namespace AS schema WHERE nspname = $1",
        schema,
    )
    if tables and "format" in tables:
        return int(await connection.fetchval("SELECT version FROM format"))
    if tables:
        raise StoreUnavailable(
            f"The schema {schema} in {where} holds another program's tables. "
            "Choose another schema or database."
        )
    if tables is None:
        await connection.execute(f'CREATE SCHEMA "{schema}"')
    await connection.execute(
        "CREATE TABLE format (version integer PRIMARY KEY); INSERT INTO format VALUES (0)"
    )
    return 0
