"""The doors of the manual's page: the webhook's passes the contract, and a bare one works."""

import asyncio
import contextlib
import itertools
import runpy

import httpx
import pytest
from aiohttp import web
from starlette.applications import Starlette
from starlette.routing import Route

from tests.doors.serving import served
from tests.support.agents import echo
from tests.support.server import ROOT
from tests.telegram.fake import until
from turnlane import Inbox, Invalid, Policy, Undeliverable
from turnlane.doors.chat import Arrival, ChatDoor
from turnlane.testing.doors import ChatContract, Sent

EXAMPLE = ROOT / "examples" / "webhook_door.py"
example = runpy.run_path(str(EXAMPLE))


class FakePigeon:
    def __init__(self):
        self.sent, self.hooks, self._ids = [], [], itertools.count()

    @contextlib.asynccontextmanager
    async def serving(self):
        async def post(request):
            body = await request.json()
            assert len(body["text"]) <= 1000
            self.sent.append(Sent(body["chat"], body["text"]))
            return web.Response()

        async with served([web.post("/messages", post)]) as self.url:
            yield self

    def door(self, policy, allow):
        door = example["Pigeon"](allow or "everyone", self.url, "t", policy)
        self.app = Starlette(routes=[Route("/webhook", door.webhook, methods=["POST"])])
        return door

    async def write(self, text, *, user="ann", to="bot", file=None):
        hook = {"id": next(self._ids), "user": user, "name": user.title(), "is_group": to != "bot"}
        hook["chat"] = user if to == "bot" else "group"
        self.hooks.append(hook | {"text": f"@bot {text}" if to == "bot in group" else text})
        await self._call(self.hooks[-1])

    async def repeat(self):
        for hook in self.hooks:
            await self._call(hook)

    async def _call(self, hook):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as http:
            answer = await http.post("http://bot/webhook", json=hook, headers={"x-token": "t"})
        assert answer.status_code == 204


class TestPigeon(ChatContract):
    lacks = ("edits", "deletions", "files", "buttons", "working", "backlog")

    def platform(self):
        return FakePigeon().serving()


def test_the_page_shows_the_examples_door():
    source = EXAMPLE.read_text()
    door = source[source.index("class Pigeon") : source.index("async def agent")].strip()
    assert door in (ROOT / "docs" / "doors.md").read_text()


async def test_the_example_serves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with FakePigeon().serving() as fake:
        monkeypatch.setenv("PLATFORM_URL", fake.url)
        monkeypatch.setenv("PLATFORM_TOKEN", "t")
        fake.app = example["app"]()
        async with fake.app.router.lifespan_context(fake.app), asyncio.timeout(60):
            await fake.write("hello")
            while not fake.sent:
                await asyncio.sleep(0.05)
    assert fake.sent == [Sent("ann", "You said: hello")]


async def test_a_door_of_ones_own_gets_no_access_to_the_core(tmp_path):
    class Bare:
        name, policy, ports = "bare", Policy(), asyncio.Queue()

        async def run(self, port):
            self.ports.put_nowait(port)
            await asyncio.Event().wait()

        async def deliver(self, outgoing, destination): ...

    async with Inbox(tmp_path / "a.db", echo, doors=[Bare()]):
        public = {name for name in dir(await Bare.ports.get()) if not name.startswith("_")}
    assert public == {
        "inbox",
        "via",
        "notify",
        "seen",
        "lanes",
        "recall",
        "remember",
        "report",
        "spawn",
    }
    Bare.policy = "unattended"
    with pytest.raises(Invalid, match="Bare needs a `name`, and a `policy`"):
        Inbox(tmp_path / "a.db", echo, doors=[Bare()])


async def test_an_error_that_holds_the_token_is_stored_and_logged_without_it(tmp_path, caplog):
    class Leaky(ChatDoor):
        async def send(self, part):
            raise Undeliverable(f"/bot{token}/send is gone")

    async def failed():
        return [row.error for row in (await inbox.outbox("leaky:1")).items if row.error]

    door = Leaky("leaky", "everyone", "attended")
    token = door.token("secret" + "-123", "LEAKY_TOKEN", "abc")
    async with Inbox(tmp_path / "a.db", echo, doors=[door]) as inbox:
        await door.receive(Arrival(id="1", destination="1", text="hi"))
        assert "/bot<token>/send" in (await until(failed))[0]
    assert token not in caplog.text
