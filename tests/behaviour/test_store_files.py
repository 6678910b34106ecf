"""The SQLite file: locked, damaged, too new, or on a full disk."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.support.agents import echo
from tests.support.story import code, items, say
from turnlane import StoreUnavailable

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


async def refusal(rig):
    """Why the store did not open, having checked that the try left the file as it was."""
    before = Path(rig.db).read_bytes()
    with pytest.raises(StoreUnavailable) as refused:
        await rig.open(echo)
    assert Path(rig.db).read_bytes() == before
    assert "\n" not in str(refused.value)
    assert Path(rig.db).name in str(refused.value)
    return str(refused.value)


async def used_store(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "a"))
    await rig.shut(inbox)


async def test_a_second_process_is_refused_and_disturbs_nothing_until_the_first_dies(rig):
    owner = await rig.spawn(echo, {"window": 600, "max_wait": 600})
    await owner.call("send", "c", "a", id="a")
    assert "another" in (await refusal(rig)).lower()
    assert (await owner.call("message", "c", "a"))["state"] == "queued"
    await rig.kill(owner)
    assert (await (await rig.open(echo)).message("c", "a", wait=30)).reply == "re: a"


async def test_a_second_inbox_in_one_process_is_refused_by_any_name(rig, tmp_path):
    await rig.open(echo)
    await refusal(rig)
    (tmp_path / "alias.db").symlink_to(rig.db)
    rig.db = str(tmp_path / "alias.db")
    assert await code(rig.open(echo)) == "store_unavailable"


async def test_a_file_that_is_not_a_database_is_refused_untouched(rig):
    Path(rig.db).write_text("my diary\n" * 500)
    assert "database" in await refusal(rig)


async def test_a_truncated_store_is_refused_untouched(rig):
    await used_store(rig)
    whole = Path(rig.db).read_bytes()
    Path(rig.db).write_bytes(whole[: len(whole) // 3])
    assert await refusal(rig)


async def test_another_programs_database_is_refused_untouched(rig):
    with contextlib.closing(sqlite3.connect(rig.db)) as other:
        other.executescript("CREATE TABLE recipes (name); INSERT INTO recipes VALUES ('soup')")
    assert await refusal(rig)


async def test_a_store_newer_than_the_code_is_refused_untouched(rig):
    await used_store(rig)
    with contextlib.closing(sqlite3.connect(rig.db)) as future:
        future.execute("PRAGMA user_version = 9999")
    assert "newer" in await refusal(rig)


async def test_a_missing_folder_is_named(rig, tmp_path):
    rig.db = str(tmp_path / "nowhere" / "chat.db")
    with pytest.raises(StoreUnavailable, match="nowhere"):
        await rig.open(echo)


async def test_a_path_with_odd_characters_is_only_a_path(rig, tmp_path):
    rig.db = str(tmp_path / "my chat?mode=memory#100%.db")
    await used_store(rig)
    assert Path(rig.db).stat().st_size > 0


async def test_a_full_disk_refuses_sends_loses_nothing_and_heals_with_no_restart(rig):
    program = await rig.spawn(echo, {"window": 0, "drain": "one"})
    await program.limit_files(3_000_000)
    outcomes = {}
    while "store_unavailable" not in outcomes.values():
        id = f"m{len(outcomes)}"
        outcomes[id] = await code(program.call("send", "c", id + "x" * 200_000, id=id))
    assert list(outcomes.values())[:2] == ["ok", "ok"]
    await program.limit_files(None)
    await program.call("send", "c", id + "x" * 200_000, id=id)
    assert (await program.call("message", "c", id, wait=60))["state"] == "answered"
    await rig.kill(program)

    inbox = await rig.open(echo)
    read = [text.rstrip("x") for kind, text in await items(inbox) if kind == "message"]
    assert read == list(outcomes)
    await say(inbox, "and it still works")
