"""SQLite on a real disk of 24 MiB."""

import asyncio
import os
import shutil

import pytest

from tests.support.agents import echo
from tests.support.disk import fill, run_on_small_disk
from tests.support.story import code
from turnlane import Inbox, Policy, Reply

pytestmark = pytest.mark.unshare

MIB = 2**20
AT_ONCE = Policy(window=0, capacity=100_000)


def file(size):
    return [{"media_type": "application/octet-stream", "data": os.urandom(size)}]


async def answered(inbox, conversation):
    return (await inbox.wait(await inbox.send(conversation, "hi"), 30)).state == "answered"


async def a_reply_as_large_as_the_disk_stops_no_other_conversation(folder):
    async def agent(turn):
        return Reply("here", attachments=file(24 * MIB)) if turn.text == "all of it" else "hello"

    async with Inbox(folder / "a.db", agent, policy=AT_ONCE, concurrency=1) as inbox:
        large = await inbox.send("large", "all of it")
        assert all(await asyncio.gather(*(answered(inbox, f"c{n}") for n in range(15))))
        (trouble,) = (await inbox.overview()).troubles
        assert (trouble.conversation, "no room" in trouble.cause) == ("large", True)
        assert (await inbox.message("large", large.id)).waiting_for == "store"
        assert inbox.healthy
        assert (await inbox.stop("large")).lanes["main"].state == "interrupted"
        assert await answered(inbox, "large")


async def a_send_that_does_not_fit_is_refused_alone(folder):
    async with Inbox(folder / "a.db", echo, policy=AT_ONCE) as inbox:
        large = code(inbox.send("large", attachments=file(15 * MIB)))
        assert await asyncio.gather(large, answered(inbox, "c")) == ["store_unavailable", True]
        assert inbox.healthy


async def delete_frees_a_disk_that_the_store_has_filled(folder):
    async with Inbox(folder / "a.db", policy=AT_ONCE) as inbox:
        await inbox.send("kept", "precious", id="m")
        for size in (2 * MIB, 100_000, 2000):
            while await code(inbox.send("hoard", attachments=file(size))) == "ok":
                pass
        await inbox.delete("hoard")
        assert shutil.disk_usage(folder).free > 16 * MIB
        await inbox.send("next", attachments=file(5 * MIB))
        assert (await inbox.message("kept", "m")).text == "precious"


async def fill_with_talk(inbox):
    for _ in range(20):
        await asyncio.gather(*(inbox.send(f"c{n % 4}", "words " * 100) for n in range(100)))


async def delete_works_on_a_disk_that_another_program_has_filled(folder):
    async with Inbox(folder / "a.db", policy=AT_ONCE) as inbox:
        await fill_with_talk(inbox)
        fill(folder)
        while await code(inbox.send("c0", "words " * 100)) == "ok":
            fill(folder)
        for n in range(3):
            await inbox.delete(f"c{n}")
        await inbox.send("c3", "more")
        assert [each.id for each in (await inbox.conversations()).items] == ["c3"]


async def a_store_opens_on_a_full_disk_so_that_it_can_be_emptied(folder):
    async with Inbox(folder / "a.db", policy=AT_ONCE) as inbox:
        await fill_with_talk(inbox)
    fill(folder)
    async with Inbox(folder / "a.db", policy=AT_ONCE) as inbox:
        await inbox.delete("c0")
        await inbox.send("c0", "afresh")


@pytest.mark.parametrize(
    "story",
    [
        a_reply_as_large_as_the_disk_stops_no_other_conversation,
        a_send_that_does_not_fit_is_refused_alone,
        delete_frees_a_disk_that_the_store_has_filled,
        delete_works_on_a_disk_that_another_program_has_filled,
        a_store_opens_on_a_full_disk_so_that_it_can_be_emptied,
    ],
)
def test_on_a_small_disk(story, tmp_path):
    run_on_small_disk(tmp_path, 24, story)
