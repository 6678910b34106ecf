"""Programs for the first release, through its public names. `python first_release.py NAME URL`."""

import asyncio
import itertools
import json
import sys
from pathlib import Path

import msgspec

import turnlane
from turnlane import Client, Inbox, Policy, StoreUnavailable

LARGE = "é" * 20_000


async def agent(turn):
    if turn.text == "ask":
        return await turn.ask("go", "Go on?", ["yes", "no"])
    if turn.text == "steps":
        found = await turn.step("read", lambda: asyncio.sleep(0, [LARGE, turn.attempt]), LARGE)
        await (asyncio.Event().wait() if turn.attempt == 1 else asyncio.sleep(0))
        return f"{len(found[0])} from attempt {found[1]}"
    await turn.stream("So far")
    await asyncio.sleep(60 if turn.text == "hang" else 0.05)
    return f"re: {turn.text}"


async def send_until_refused(url):
    """Prints each id that is acknowledged, and then the refusal."""

    async def send(conversation):
        for number in itertools.count():
            await inbox.send(conversation, id := f"{conversation}-{number}", id=id)
            print(id, flush=True)
            await asyncio.sleep(0.02)

    async with Inbox(url) as inbox:
        errors = await asyncio.gather(*(send(f"c{n}") for n in range(4)), return_exceptions=True)
        assert all(isinstance(error, StoreUnavailable) for error in errors), errors
        try:
            await inbox.send("late", "late")
        except StoreUnavailable as error:
            print(error)


async def read_all(inbox):
    ids = sorted(each.id for each in (await inbox.conversations()).items)
    return msgspec.to_builtins({id: await inbox.status(id) for id in ids})


async def fill(db):
    """Leaves what the migration must rewrite, and prints how that reads."""
    policy = Policy("unattended", window=600, max_wait=600)
    async with Inbox(db, agent, policy=policy, grace=0) as inbox:
        for id in "abcd":
            await inbox.send("queue", id, id=id)
        await inbox.move("queue", "d", "a")
        await inbox.push("queue", "docs", "e1", "quiet", wake=False, lane="side")
        for lane in ("x", "y"):
            await inbox.send("group", lane, lane=lane)
        await inbox.send("held", "wait", id="m")
        await inbox.stop("held")
        await inbox.set_policy("own", recovery="hold")
        await inbox.send("own", "wait", id="m")
        await inbox.send("damaged", "hello")
        await inbox.send("steps", "steps", id="m", mode="now")
        async with inbox.updates("steps", after=0) as updates:
            while (await anext(updates)).type != "step.finished":
                pass
        await inbox.stop("steps")
        print(json.dumps(await read_all(inbox)))


async def use_client(url):
    """Calls each method of `Client`, and prints what a person would check."""

    async def lane_when(conversation, state):
        while (lane := (await client.status(conversation)).lanes["main"]).state != state:
            await asyncio.sleep(0.02)
        return lane

    async with Client(url) as client, client.updates("k") as updates, client.updates() as summaries:
        await client.set_policy("k", preset="attended", capacity=9)
        file = {"media_type": "text/plain", "data": b"bytes"}
        first = await client.wait(await client.send("k", "hi", attachments=[file]))
        assert (first.reply, await first.attachments[0].read()) == ("re: hi", b"bytes")
        asked = await client.send("k", "ask")
        await client.answer("k", (await lane_when("k", "asking")).questions[0].id, "yes")
        assert (await client.wait(asked)).reply == "yes"
        await client.send("k", "hang")
        await lane_when("k", "running")
        for id in "abc":
            await client.send("k", id, id=id)
        assert (await client.stop("k")).lanes["main"].held == 3
        await client.edit("k", "a", "A")
        await client.move("k", "c", "a")
        await client.withdraw("k", "b")
        await client.resume("k")
        assert (await client.wait(await client.send_now("k", "a"))).reply == "re: A"
        await client.release("k")
        assert (await client.message("k", "c", wait=30)).reply == "re: c"
        await client.push("k", "docs", "e1", "v1", key="doc", initial=True, wake=False)
        assert (await client.retract("k", "docs", "e2", "doc")).outcome == "retracted"
        await client.reset("k")
        assert (await client.transcript("k")).items[-1].kind == "reset"
        assert len((await client.turns("k")).items) == 5
        assert [each.id for each in (await client.conversations(prefix="k")).items] == ["k"]
        assert (await client.overview()).workers
        await client.delete("k")
        while (await anext(updates)).type != "conversation.deleted":
            pass
        while (await anext(summaries)).state != "deleted":
            pass
    print("Every call worked.")


if __name__ == "__main__":
    assert (Path(turnlane.__file__).parent / "inbox.py").exists(), "this is not the first release"
    asyncio.run(globals()[sys.argv[1]](sys.argv[2]))
