"""What a PostgreSQL store does with the URL and the database that it is given."""

import asyncio
import sqlite3
import traceback
from contextlib import closing

import pytest

from tests.support.agents import echo
from turnlane import Inbox, Policy, StoreUnavailable

pytestmark = pytest.mark.postgres

AT_ONCE = Policy("unattended", window=0)
TYPES = {"TEXT": "text", "REAL": "double precision", "INTEGER": "bigint", "BLOB": "bytea"}


async def refusal(url: str) -> StoreUnavailable:
    with pytest.raises(StoreUnavailable) as refused:
        await Inbox(url, echo).__aenter__()
    assert "\n" not in str(refused.value)
    return refused.value


async def create(db: str) -> None:
    async with Inbox(db):
        pass


async def test_both_stores_migrations_build_the_same_columns_and_indexes(cluster, tmp_path):
    path, url = str(tmp_path / "a.db"), cluster.fresh_url()
    await create(path)
    await create(url)
    with closing(sqlite3.connect(path)) as sqlite:
        columns = sqlite.execute("""
            SELECT t.name, c.name, c.type, c."notnull" OR c.pk
            FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'
        """).fetchall()
        indexes = sqlite.execute("""
            SELECT i.name, c.seqno + 1, c.name FROM sqlite_master i, pragma_index_info(i.name) c
            WHERE i.type = 'index' AND i.sql IS NOT NULL
            UNION ALL SELECT t.name || '_pkey', c.pk, c.name
            FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.pk
        """).fetchall()

    postgres_columns = """
        SELECT table_name, column_name, data_type, (is_nullable = 'NO')::int, collation_name
        FROM information_schema.columns WHERE table_schema = 'turnlane'
            AND table_name NOT IN ('format', 'definitions')
    """
    postgres_indexes = """
        SELECT relname, attnum, attname FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE relnamespace = 'turnlane'::regnamespace AND relkind = 'i' AND relname <> 'format_pkey'
    """
    assert set(cluster.sql(postgres_columns, url).splitlines()) == {
        f"{table}|{name}|{TYPES[kind]}|{required}|{'C' if kind == 'TEXT' else ''}"
        for table, name, kind, required in columns
    }
    # An index of a table without rowids ends in its key, which PostgreSQL's must name.
    indexes.append(("subjects_of_conversation", 3, "scope"))
    assert set(cluster.sql(postgres_indexes, url).splitlines()) == {
        "|".join(map(str, index)) for index in indexes
    }


async def test_workers_that_start_together_on_an_empty_database_all_serve(cluster):
    url = cluster.fresh_url()

    async def work(name: str) -> str | None:
        async with Inbox(url, echo, policy=AT_ONCE) as inbox:
            return (await inbox.wait(await inbox.send(name, name), 60)).reply

    assert await asyncio.gather(*map(work, "abcdef")) == [f"re: {name}" for name in "abcdef"]


async def test_it_keeps_to_its_own_schema(cluster):
    url = cluster.fresh_url()
    cluster.sql(
        "CREATE TABLE public.lanes (mine text); INSERT INTO public.lanes VALUES ('kept')", url
    )
    async with Inbox(url, echo, policy=AT_ONCE) as inbox:
        assert (await inbox.wait(await inbox.send("c", "a\0b"))).reply == "re: a\0b"
    assert (
        cluster.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", url) == "lanes"
    )
    assert cluster.sql("SELECT * FROM public.lanes", url) == "kept"


async def test_a_role_that_owns_only_the_schema_is_enough(cluster):
    url = cluster.fresh_url()
    cluster.sql("CREATE ROLE modest LOGIN PASSWORD 'p@ss/word'")
    modest = url.replace("turnlane@", "modest:p%40ss%2Fword@")
    assert "permission denied" in str(await refusal(modest))
    cluster.sql("CREATE SCHEMA turnlane AUTHORIZATION modest", url)
    async with Inbox(modest, echo, policy=AT_ONCE) as inbox:
        assert (await inbox.wait(await inbox.send("c", "hi"))).reply == "re: hi"


async def test_a_newer_store_is_refused_untouched(cluster):
    url = cluster.fresh_url()
    await create(url)
    cluster.sql("UPDATE turnlane.format SET version = 999; DELETE FROM turnlane.policies", url)
    assert "newer" in str(await refusal(url))
    left = "SELECT version, (SELECT count(*) FROM turnlane.policies) FROM turnlane.format"
    assert cluster.sql(left, url) == "999|0"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("CREATE SCHEMA turnlane; CREATE TABLE turnlane.orders (id int)", "another program"),
        ("ALTER DATABASE {} SET default_transaction_read_only = on", "read-only"),
    ],
)
async def test_a_database_that_cannot_be_a_store_is_refused(cluster, change, cause):
    url = cluster.fresh_url()
    cluster.sql(change.format(url.rpartition("/")[2]), url)
    assert cause in str(await refusal(url))


async def test_an_encoding_that_cannot_hold_every_id_is_refused(cluster):
    cluster.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    assert "UTF8" in str(await refusal(cluster.url("latin")))


async def test_commits_are_synced_though_the_database_turns_that_off(cluster):
    url = cluster.fresh_url()
    await create(url)
    cluster.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    synced = "CHECK (current_setting('synchronous_commit') = 'on')"
    cluster.sql(f"ALTER TABLE turnlane.entries ADD {synced}", url)
    async with Inbox(url) as inbox:
        assert (await inbox.send("c", "hi")).state == "queued"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://nobody:hunter2@{here}/postgres", "password authentication failed"),
        ("postgresql://turnlane:hunter2@{here}/missing", '"missing" does not exist'),
        ("postgres://{here}/missing?user=turnlane&password=hunter2", '"missing" does not exist'),
        ("postgresql://turnlane:hunter2@{here}/postgres?sslmode=require", "SSL"),
        ("postgresql://turnlane:hunter2@{here}/postgres?sslmode=hunter2", "not valid"),
        ("postgresql://turnlane:hunter2@{here}x/postgres", "not valid"),
        ("postgresql://turnlane:hunter2/x@{here}/postgres", "percent-encode"),
        ("postgresql://turnlane:x@hunter2@{here}/postgres", "percent-encode"),
        ("postgresql://turnlane:hunter2#x@{here}/postgres", "percent-encode"),
        ("postgresql://turnlane:hunter2?x@{here}/postgres", "percent-encode"),
        ("postgresql://turnlane:[hunter2]@{here}/postgres", "percent-encode"),
    ],
)
async def test_a_wrong_url_gets_a_clear_error_with_no_password(cluster, url, cause):
    error = await refusal(url.format(here=f"127.0.0.1:{cluster.port}"))
    assert cause in str(error)
    assert "hunter2" not in "".join(traceback.format_exception(error))


async def test_a_server_that_is_down_is_named_without_the_password(cluster):
    cluster.halt()
    try:
        error = await refusal(cluster.url().replace("@", ":hunter2@"))
    finally:
        cluster.start()
    assert f"127.0.0.1:{cluster.port}/postgres: Connection refused" in str(error)
    assert "hunter2" not in str(error)
