"""Writes a store of the present format with every kind of row, and what was read from it.

Run it once for each format, as that format is released. It writes both kinds of store.
"""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import msgspec

from tests.support.postgres import Cluster
from turnlane import Inbox, Policy, Reply, RetryLater, Undeliverable
from turnlane.core.content import checked
from turnlane.core.events import sources
from turnlane.core.events.push import Push
from turnlane.core.records import Origin
from turnlane.core.workers.troubles import SetAside
from turnlane.inbox.port import CoreDoor
from turnlane.runtime.seams import Seams
from turnlane.store import migrations

FORMATS = Path(__file__).parent / "formats"
NOW = 1_800_000_000.0
AFTER_LEASE = NOW + 20
TEXT = "Zoë \0 🌍\r\n"
FILE = {"media_type": "image/png", "name": "dot.png", "data": b"\x89PNG\0\xff"}


async def agent(turn):
    await turn.stream("So far")
    match turn.text:
        case "charge":
            await turn.step("look", lambda: asyncio.sleep(0, {"price": 5}), input=[1])
            await turn.step("read", lambda: asyncio.sleep(0, "long " * 2000))
            await turn.step("charge", fail, input={"amount": 5})
        case "ask":
            await turn.ask("go", "Go on?", ["yes", "no"])
            await asyncio.Event().wait()
        case "delegate":
            await turn.schedule("nudge", "Still there?", after=3600, unless_message=True)
            await turn.join(await turn.spawn("quick", "hello"))
            await turn.join(await turn.spawn("refund", "approve"))
        case "approve":
            await turn.ask("refund", "Refund?", timeout=3600, data={"n": 5}, audience="operator")
        case "later":
            raise RetryLater(30)
        case "help":
            turn.add_usage(12, 3)
            await turn.escalate("They are upset.")
        case "early":
            await asyncio.Event().wait()
    await turn.emit("tool", {"name": "look"})
    feedback = "results" if turn.conversation in ("done", "events") else None
    return Reply(f"re: {turn.text}", data={"v": 1}, attachments=[FILE], feedback=feedback)


async def fail():
    raise ConnectionError("the line dropped")


async def deliver(outgoing):
    if outgoing.conversation == "refused":
        raise Undeliverable("no such chat")
    if outgoing.conversation == "undelivered":
        await outgoing.save({"part": 1})
        raise RetryLater(30)


class Source(CoreDoor):
    """A door that is attached and never runs, as on a worker that does not hold it."""

    name, policy = "mcpl:wiki", Policy("unattended", window=0)

    async def attach(self, port):
        self.port = port

    def tools(self, conversation):
        return []

    async def render(self, request):
        return None

    async def run(self, port):
        await asyncio.Event().wait()

    async def deliver(self, outgoing, destination):
        raise RetryLater(30)


async def fill_source(inbox, door):
    paths, about = ["pushEvents", "channels.register", "channels.incoming"], ("", "wiki", "b1")
    await door.port.submit(sources.Bind(*about, door.name, paths, False))
    await door.port.submit(sources.Grant(*about, paths, {"pages": ["pushEvents"]}, True))
    await door.port.submit(sources.Register(*about, {"lobby": msgspec.Raw(b"{}")}, []))
    await door.port.remember("offset", 7)
    await door.port.submit(SetAside("refused", "A fault."))
    inbox._engine.host.doors.discard(door.name)  # so that its render is left as an offer
    push = Push("wiki", "main", "wiki", "n1", checked("a page changed"), "page", deferred=True)
    await door.port.submit(msgspec.structs.replace(push, origin=Origin(door.name, "b1", "pages")))


async def fill(inbox):
    await inbox.send("done", TEXT, id="m1", sender="ana", attachments=[FILE], meta={"a": [1]})
    for name in ("charge", "ask", "later", "delegate"):
        await inbox.send(name, name, id="m1")
    for name in ("refused", "undelivered", "deleted"):
        await inbox.send(name, "hello", id="m1")
    await inbox.schedule("done", "daily", TEXT, cron="0 9 * * *", timezone="Europe/Paris", id="s1")
    await inbox.push("events", "docs", "e1", "v1", key="doc", initial=True)
    await asyncio.sleep(0.5)
    await inbox.push("events", "docs", "e2", "v2", key="doc", wake=False)
    await inbox.push("events", "docs", "e3", "v3", key="doc", wake=False)
    await inbox.answer("ask", (await inbox.status("ask")).lanes["main"].questions[0].id, "yes")
    await inbox.send("ask", "never mind", id="m2")
    await inbox.withdraw("ask", "m2")
    await inbox.send("ask", "and then", id="m3")
    await inbox.reset("done")
    await inbox.set_policy("done", capacity=3)
    await inbox.delete("deleted")


async def fill_people_and_history(inbox):
    for text in ("one", "two", "three"):
        await inbox.wait(await inbox.send("edited", text, id=text))
    await inbox.compact("edited", "They said one.", 2)
    await inbox.wait(await inbox.send("taken", "help", id="m1", address="+1"))
    await inbox.rewind("edited", "t3", text="drei", id="r1")
    await inbox.take_over("taken", by="Sam", timeout=3600)
    await inbox.send("taken", "hello?", id="m2", address="+1")
    await inbox.post("taken", "Sam here.", id="p1", sender="Sam", through="m2")
    await inbox.send("taken", "thanks", id="m3", address="+1")
    await inbox.set_policy("early", head_start=True, window=600, max_wait=600)
    await inbox.send("early", "early", id="m1")
    await asyncio.sleep(0.5)


async def read_all(inbox):
    """Every conversation, as the public reads give it."""
    found = {}
    for summary in (await inbox.conversations()).items:
        reads = (inbox.status, inbox.transcript, inbox.turns)
        found[summary.id] = [await read(summary.id) for read in reads]
    return msgspec.to_builtins(found)


async def write(db, snapshot):
    """Fill a store, and call `snapshot()` while a turn runs, for what a SIGKILL would leave."""
    policy, seams, door = Policy("attended", follow=False), Seams(now=lambda: NOW), Source()
    options = {"policy": policy, "deliver": deliver, "doors": [door], "grace": 0, "_seams": seams}
    # A worker's row names its host.
    with patch("socket.gethostname", lambda: "host"):
        async with Inbox(db, agent, **options) as inbox:
            await fill(inbox)
            await fill_people_and_history(inbox)
            await fill_source(inbox, door)
            return snapshot()


async def record(db, path, now):
    async with Inbox(db, _seams=Seams(now=lambda: now)) as inbox:
        path.write_text(json.dumps(await read_all(inbox), indent=1) + "\n")


async def write_sqlite(folder, name):
    def snapshot():
        with closing(sqlite3.connect(folder / "live.db")) as live:
            live.execute("VACUUM INTO ?", [str(folder / "cut.db")])

    await write(folder / "live.db", snapshot)
    name.with_suffix(".db").write_bytes((folder / "cut.db").read_bytes())
    await record(folder / "cut.db", name.with_suffix(".json"), NOW)


async def write_postgres(cluster, name):
    live, cut = cluster.fresh_url(), cluster.fresh_url()
    name.with_suffix(".sql").write_text(await write(live, lambda: cluster.dump(live)))
    cluster.restore(name.with_suffix(".sql"), cut)
    await record(cut, name.with_suffix(".postgres.json"), AFTER_LEASE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Cluster() as server:
        asyncio.run(write_sqlite(Path(scratch), FORMATS / str(migrations.FORMAT)))
        asyncio.run(write_postgres(server, FORMATS / str(migrations.FORMAT)))
