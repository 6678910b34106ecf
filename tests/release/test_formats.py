"""What a release has stored still opens, whole, and its work goes on."""

import asyncio
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from tests.release.write_format import FILE, FORMATS, NOW, TEXT, read_all
from turnlane import Inbox, Stale
from turnlane.core.machine.tables import TABLES
from turnlane.runtime.seams import Seams
from turnlane.store import migrations

RELEASED = sorted(path.stem for path in FORMATS.glob("*.db"))
SCRIPTS = {"sqlite": ["1b8e42aeb73e058b"], "postgres": ["22bf6e9fd1388a6c"]}


@pytest.fixture(params=RELEASED)
def stored(request, tmp_path):
    return shutil.copy(FORMATS / f"{request.param}.db", tmp_path / f"{request.param}.db")


def within(old, new):
    """`new`, without the fields that `old` does not have: a release may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_the_present_format_is_stored_with_every_kind_of_row(tmp_path):
    path = shutil.copy(FORMATS / f"{len(migrations.scripts('sqlite'))}.db", tmp_path)
    with closing(sqlite3.connect(path)) as database:
        for table in TABLES:
            docs = [doc for (doc,) in database.execute(f"SELECT doc FROM {table.name}")]
            assert [table.decode(doc) for doc in docs], table.name


def test_no_stored_field_has_been_renamed_or_dropped(stored):
    with closing(sqlite3.connect(stored)) as database:
        for table in (table for table in TABLES if table.name != "blobs"):
            for (doc,) in database.execute(f"SELECT doc FROM {table.name}"):
                old, new = json.loads(doc), json.loads(table.encode(table.decode(doc)))
                assert within(old, new) == old


@pytest.mark.parametrize("dialect", SCRIPTS)
def test_a_released_migration_never_changes(dialect):
    digests = [hashlib.sha256(s.encode()).hexdigest()[:16] for s in migrations.scripts(dialect)]
    assert digests[: len(SCRIPTS[dialect])] == SCRIPTS[dialect]


async def test_it_reads_as_it_did(stored):
    expected = json.loads((FORMATS / stored.with_suffix(".json").name).read_text())
    async with Inbox(stored, _seams=Seams(now=lambda: NOW)) as inbox:
        assert within(expected, await read_all(inbox)) == expected
        first = await inbox.message("done", "m1")
        assert (first.text, await first.attachments[0].read()) == (TEXT, FILE["data"])
        async with inbox.updates("done", after=0) as updates:
            assert msgspec.to_builtins(await anext(updates))["type"] == "message.queued"


async def test_its_work_goes_on(stored):
    async def agent(turn):
        if turn.text == "ask":
            return f"{turn.partial}: {await turn.ask('go', 'Go on?', ['yes', 'no'])}"
        if turn.text == "charge":
            price = await turn.step("look", never, [1])
            return str([price, await turn.step("charge", never, {"amount": 5})])
        return turn.text

    async def never():
        raise AssertionError("a finished step ran again")

    sent = asyncio.Queue()

    async def deliver(outgoing):
        if outgoing.conversation == "undelivered":
            sent.put_nowait(outgoing)

    seams = Seams(now=lambda: NOW + 60)
    async with Inbox(stored, agent, policy="attended", deliver=deliver, _seams=seams) as inbox:
        outgoing = await sent.get()
        assert (outgoing.text, outgoing.attempt, outgoing.progress) == ("re: hello", 2, {"part": 1})

        await inbox.resume("ask")
        assert (await inbox.message("ask", "m1", wait=30)).reply == "So far: yes"
        assert (await inbox.message("ask", "m3")).state == "held"

        (step,) = (await inbox.status("charge")).lanes["main"].uncertain
        await inbox.resolve("charge", step.id, "done", result="paid")
        await inbox.resume("charge")
        assert (await inbox.message("charge", "m1", wait=30)).reply == "[{'price': 5}, 'paid']"

        assert (await inbox.send("done", TEXT, id="m1", attachments=[FILE])).duplicate
        assert (await inbox.push("events", "docs", "e1", "v1", key="doc")).outcome == "first"
        assert (await inbox.retract("events", "docs", "e4", "doc", "gone")).outcome == "noted"
        with pytest.raises(Stale):
            await inbox.send("deleted", "hello", id="m1")
