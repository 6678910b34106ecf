"""`turnlane copy` and `turnlane backup`, run as a person runs them."""

import asyncio
import itertools
import subprocess
from pathlib import Path

import msgspec
import pytest

from tests.support.agents import echo
from tests.support.server import TURNLANE, Server, environment
from turnlane import Inbox, Policy

AT_ONCE = Policy("unattended", window=0)
ODD = "nul \0, snowman ☃, astral \U0001f600"
FILE = bytes(range(256)) * 4096


async def turnlane(*args: object) -> subprocess.CompletedProcess[str]:
    command = [*TURNLANE, *map(str, args)]
    return await asyncio.to_thread(
        subprocess.run, command, env=environment(), capture_output=True, encoding="utf-8"
    )


async def refusal(*args: object) -> str:
    done = await turnlane(*args)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture
async def store(tmp_path: Path) -> Path:
    """A stopped store with a transcript, an attachment, an unread event and a waiting message."""
    path = tmp_path / "a store?.db"
    async with Inbox(str(path), echo, policy=AT_ONCE) as inbox:
        attachments = [{"media_type": "application/octet-stream", "data": FILE}]
        await inbox.wait(await inbox.send("Zoë", ODD, id="m", attachments=attachments))
        await inbox.push("Zoë", "files", "e1", "draft", key="a.txt", initial=True, wake=False)
    async with Inbox(str(path)) as inbox:
        await inbox.send("after", "waiting", id="w")
    return path


async def everything(db: object) -> bytes:
    async with Inbox(str(db)) as inbox:
        seen = [await inbox.conversations()]
        for name in ("Zoë", "after"):
            seen += [await read(name) for read in (inbox.status, inbox.transcript, inbox.turns)]
        return msgspec.json.encode(seen)


@pytest.mark.postgres
async def test_a_copied_store_reads_the_same_and_goes_on(store, cluster):
    url = cluster.fresh_url()
    async with Inbox(url, echo):
        pass

    done = await turnlane("copy", "--from", store, "--to", url)

    assert done.returncode == 0, done.stderr
    assert "conversations: 2" in done.stdout
    assert done.stderr.count("100%") == 2
    assert await everything(url) == await everything(store)
    async with Inbox(url, echo, policy=AT_ONCE) as inbox:
        assert (await inbox.message("after", "w", wait=60)).reply == "re: waiting"
        assert await (await inbox.message("Zoë", "m")).attachments[0].read() == FILE
        edit = await inbox.push("Zoë", "files", "e2", "final", key="a.txt")
        assert edit.outcome == "replaced"


@pytest.mark.postgres
async def test_a_store_copied_after_a_kill_starts_cold(cluster, tmp_path):
    url = cluster.fresh_url()
    with Server(tmp_path) as server:
        async with server.client() as client:
            await client.send("c", "slow")
            await client.send("c", "behind it")

    assert (await turnlane("copy", "--from", tmp_path / server.db, "--to", url)).returncode == 0

    async with Inbox(url, echo, policy="attended") as inbox:
        lane = (await inbox.status("c")).lanes["main"]
    assert (lane.state, lane.held, lane.turn.cause) == ("interrupted", 1, "restart")


@pytest.mark.postgres
async def test_copy_refuses_what_is_in_use_or_not_empty(store, cluster):
    url = cluster.fresh_url()
    copy = ("copy", "--from", store, "--to", url)
    async with Inbox(str(store)):
        assert "in use" in await refusal(*copy)
    async with Inbox(url, echo) as inbox:
        assert "in use by a worker" in await refusal(*copy)
        await inbox.send("theirs", "kept")
    assert "not empty" in await refusal(*copy)
    assert cluster.sql("SELECT id FROM turnlane.conversations", url) == "theirs"


@pytest.mark.postgres
async def test_a_copy_that_differs_is_not_kept(store, cluster):
    url = cluster.fresh_url()
    async with Inbox(url):
        pass
    spoil = """
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.doc = '{}'; RETURN NEW; END $$;
        CREATE TRIGGER spoil BEFORE INSERT ON turnlane.turns FOR EACH ROW EXECUTE FUNCTION spoil()
    """
    cluster.sql(spoil, url)
    assert "turns differs" in await refusal("copy", "--from", store, "--to", url)
    assert cluster.sql("SELECT count(*) FROM turnlane.conversations", url) == "0"


@pytest.mark.postgres
async def test_copy_names_a_wrong_source_or_target(store, cluster):
    missing = store.with_name("missing.db")
    url = cluster.url("missing").replace("@", ":hunter2@")
    assert "no store at" in await refusal("copy", "--from", missing, "--to", url)
    assert not missing.exists()
    for source, cause in ((url, "path of a SQLite file"), (store, "does not exist")):
        said = await refusal("copy", "--from", source, "--to", url)
        assert cause in said
        assert "hunter2" not in said


async def test_a_backup_taken_under_load_has_all_that_was_acknowledged(store):
    target = store.with_name("backup.db")
    async with Inbox(str(store), echo, policy=AT_ONCE) as inbox:
        await inbox.wait(await inbox.send("c", "acknowledged", id="m"))
        backup = asyncio.create_task(turnlane("backup", "--db", store, target))
        for number in itertools.takewhile(lambda _: not backup.done(), itertools.count()):
            await inbox.wait(await inbox.send("busy", str(number)))
    assert backup.result().returncode == 0, backup.result().stderr
    assert [path.name for path in store.parent.glob("*backup*")] == ["backup.db"]

    async with Inbox(str(target), echo, policy=AT_ONCE) as inbox:
        assert (await inbox.message("c", "m")).reply == "re: acknowledged"
        await inbox.wait(await inbox.send("busy", "restored"))
        items = (await inbox.transcript("busy", limit=1000)).items
    numbers = [item.text for item in items if item.text.isdigit()]
    assert numbers == [str(number) for number in range(len(numbers))]


async def test_backup_overwrites_nothing_and_names_what_is_wrong(store):
    folder, before = store.parent, store.read_bytes()
    (folder / "notes.txt").write_text("not a database, but long enough to be read as one" * 9)
    for db, target, cause in [
        (store, store, "already exists"),
        (store, folder / "no" / "b.db", "No such file or directory"),
        (folder / "missing.db", folder / "b.db", "no store at"),
        (folder / "notes.txt", folder / "b.db", "not a database"),
        ("postgresql://", folder / "b.db", "pg_dump"),
    ]:
        assert cause in await refusal("backup", "--db", db, target)
    assert store.read_bytes() == before
    assert not (folder / "b.db").exists()
