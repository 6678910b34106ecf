"""What a release has stored still opens, whole, and its work goes on."""

import asyncio
import hashlib
import json
import shutil
import subprocess
import sys

import msgspec
import pytest

from tests.release import write_format
from tests.release.write_format import AFTER_LEASE, FILE, FORMATS, NOW, TEXT, read_all
from tests.support.server import DEADLINE_S, ROOT
from turnlane import Inbox, Policy, Stale
from turnlane.core.machine.tables import TABLES
from turnlane.runtime.seams import Seams
from turnlane.store import migrations

RELEASED = sorted(path.stem for path in FORMATS.glob("*.db"))
SCRIPTS = {
    "sqlite": {
        "0001_tables.sql": "1b8e42aeb73e058b",
        "0002_columns.sql": "b97a3f2378429014",
        "0002_indexes.sql": "52f69eda3b74088f",
    },
    "postgres": {
        "0001_tables.sql": "22bf6e9fd1388a6c",
        "0002_columns.sql": "cf009c77fe8806f8",
        "0002_indexes.sql": "2a2990f5ca8c05f6",
    },
}


@pytest.fixture(params=RELEASED)
def format(request):
    return request.param


@pytest.fixture
def stored(request, db, format):
    """`db`, filled as that format's release left it."""
    if "://" in db:
        cluster = request.getfixturevalue("cluster")
        cluster.sql("DROP SCHEMA IF EXISTS turnlane CASCADE", db)
        cluster.restore(FORMATS / f"{format}.sql", db)
    else:
        shutil.copy(FORMATS / f"{format}.db", db)
    return db


def within(old, new):
    """`new`, without the fields that `old` does not have: a release may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [within(*pair) for pair in zip(old, new, strict=True)]
    return new


async def test_the_next_formats_fixture_will_have_every_kind_of_row(db, rows):
    assert (await write_format.write(db, rows.counts)).keys() == {table.name for table in TABLES}


def test_a_released_fixture_has_every_kind_of_row(stored, rows):
    tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if "://" in stored:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'turnlane'"
    names = rows.sql(tables)
    assert len(names) >= 21 and all(map(rows.count, names))


async def test_no_stored_field_is_lost_on_the_way_to_a_record(stored, rows):
    async with Inbox(stored, _seams=Seams(now=lambda: AFTER_LEASE)):
        pass
    hexed = "encode(doc, 'hex')" if "://" in stored else "hex(doc)"
    for table in (table for table in TABLES if table.name != "blobs"):
        for doc in map(bytes.fromhex, rows.sql(f"SELECT {hexed} FROM {table}")):
            old, new = json.loads(doc), json.loads(table.encode(table.decode(doc)))
            assert within(old, new) == old


@pytest.mark.parametrize("dialect", SCRIPTS)
def test_a_released_migration_never_changes(dialect):
    for name, digest in SCRIPTS[dialect].items():
        assert hashlib.sha256(migrations.script(dialect, name).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("format", [each for each in RELEASED if int(each) < migrations.FORMAT])
async def test_a_migration_that_is_killed_at_any_point_leaves_a_store_that_opens(stored, format):
    command = [sys.executable, "-m", "tests.release.kill_migrations", stored, format]
    kills = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=DEADLINE_S
    )
    assert int(kills.stdout) > 30
    await test_it_reads_as_it_did(stored, format)


async def test_it_reads_as_it_did(stored, format):
    suffix, now = ("postgres.json", AFTER_LEASE) if "://" in stored else ("json", NOW)
    expected = json.loads((FORMATS / f"{format}.{suffix}").read_text())
    async with Inbox(stored, _seams=Seams(now=lambda: now)) as inbox:
        assert within(expected, await read_all(inbox)) == expected
        first = await inbox.message("done", "m1")
        assert (first.text, await first.attachments[0].read()) == (TEXT, FILE["data"])
        async with inbox.updates("done", after=0) as updates:
            assert msgspec.to_builtins(await anext(updates))["type"] == "message.queued"


async def test_what_needed_a_person_can_be_listed(stored):
    async with Inbox(stored, _seams=Seams(now=lambda: AFTER_LEASE)) as inbox:
        everything = (await inbox.conversations()).items
        listed = {each.id for each in (await inbox.conversations(attention="any")).items}
        needy = {"asking", "blocked", "interrupted"}
        assert listed >= {each.id for each in everything if needy & {*each.states}} != set()
        assert listed == {each.id for each in everything if each.attention}
        held = {each.id for each in (await inbox.conversations(held=True)).items}
        assert held == {each.id for each in everything if each.held}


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


@pytest.mark.parametrize("format", [each for each in RELEASED if each != "1"])
async def test_its_jobs_takeovers_and_summaries_go_on(stored):
    async def agent(turn):
        if turn.conversation in ("taken", "edited"):
            return " ".join(item.text for item in await turn.history() if item.kind != "reply")
        return await write_format.agent(turn)

    policy, seams = Policy("unattended", window=0, follow=False), Seams(now=lambda: NOW + 60)
    async with Inbox(stored, agent, policy=policy, grace=0, _seams=seams) as inbox:
        (question,) = (await inbox.status("delegate")).lanes["main"].questions
        await inbox.answer("delegate", question.id, "yes")
        assert (await inbox.message("delegate", "m1", wait=30)).reply == "re: delegate"

        assert (await inbox.post("taken", "Sam here.", id="p1", sender="Sam")).position == 4
        await inbox.hand_back("taken")
        assert (await inbox.message("taken", "m3", wait=30)).reply.startswith("help")

        await inbox.rewind("edited", "t3", text="drei", id="r1")
        history = (await inbox.wait(await inbox.send("edited", "four"))).reply
        assert history.startswith("They said one.") and "three" not in history
        assert history.count("drei") == 1
