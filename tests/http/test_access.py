"""The server's token, Host and Origin checks, and `inbox.asgi(authorize=...)`."""

import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from tests.http.agents import scripted
from tests.http.watching import SCRIPTED, lane_when
from tests.support.server import DEADLINE_S, Server
from turnlane import Access, Client, Inbox, Invalid, Unauthorized

HOST = """
from contextlib import asynccontextmanager
from starlette.applications import Starlette
from turnlane import Access, Inbox

inbox = Inbox("chat.db")

async def anyone(request, conversation):
    return Access()

@asynccontextmanager
async def lifespan(app):
    async with inbox:
        yield

app = Starlette(lifespan=lifespan)
app.mount("/inbox", inbox.asgi(authorize=anyone))
"""


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Host": "evil.example@localhost"},
        {"Host": "[::1"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
async def test_with_no_token_a_foreign_host_or_origin_is_forbidden(http, client, chat, headers):
    sent = await http.post(
        f"/v1/conversations/{chat}/messages", json={"text": "x"}, headers=headers
    )
    assert (sent.status_code, sent.json()["error"]["code"]) == (403, "forbidden")
    assert (await http.get("/", headers=headers)).status_code == 403
    assert (await client.conversations(prefix=chat)).items == []


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1:9", "[::1]:9", "LOCALHOST"])
async def test_its_own_page_may_call_it_through_any_forwarded_port(http, host):
    response = await http.get("/v1/overview", headers={"Host": host, "Origin": f"http://{host}"})
    assert response.status_code == 200


async def test_with_a_token_every_v1_route_needs_it(tmp_path, monkeypatch):
    with (
        Server(tmp_path, *SCRIPTED, env={"TURNLANE_TOKEN": "s3crét"}) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http,
    ):
        paths = http.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path in paths if "/v1" in path for method in paths[path]]
        assert len(routes) > 20
        for method, path in routes:
            for headers in ({}, {"Authorization": "Bearer s3cret"}):
                response = http.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
                assert response.json()["error"]["code"] == "unauthorized", path
                assert response.headers["www-authenticate"] == "Bearer"
        for path in ("/", "/healthz"):
            assert http.get(path, headers={"Host": "chat.example"}).status_code == 200
        with pytest.raises(Unauthorized):
            await Client(server.url, token="wrong").updates("c")
        monkeypatch.setenv("TURNLANE_TOKEN", "s3crét")
        assert (await Client(server.url).send("c", "hi")).text == "hi"
        assert "s3cr" not in server.log


async def authorize(request, conversation):
    user = request.headers.get("user")
    if user == "expired":
        raise HTTPException(401, "Sign in again.")
    if user == "careless":
        return True
    if user == "root":
        await request.body()  # As one that checks a signature does.
        return Access(sender="root", operator=True)
    return Access(sender=user) if user and conversation in (user, None) else None


@pytest.fixture
async def inbox(tmp_path):
    async with Inbox(tmp_path / "chat.db", scripted, policy="attended") as opened:
        yield opened


@pytest.fixture
def as_user(inbox):
    app = FastAPI()
    app.mount("/inbox", inbox.asgi(authorize=authorize))
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return lambda user: httpx.AsyncClient(
        transport=transport, base_url="http://shop.example/inbox/v1", headers={"user": user}
    )


async def test_a_user_reaches_only_their_own_conversation_as_themselves(as_user):
    ann = as_user("ann")
    path = "/conversations/ann/messages"
    assert (await ann.post(path, json={"text": "hi"})).json()["sender"] == "ann"
    assert (await ann.post(path, json={"text": "hi", "sender": "bob"})).status_code == 403
    assert (await as_user("bob").post(path, json={"text": "hi"})).status_code == 403
    chosen = await as_user("root").post(path, json={"text": "hi", "sender": "bob"})
    assert chosen.json()["sender"] == "bob"


@pytest.mark.parametrize(
    ("text", "state", "paths"),
    [("tool", "idle", ["/transcript"]), ("fail", "interrupted", ["", "/turns"])],
)
async def test_only_an_operator_sees_data_and_errors(as_user, inbox, text, state, paths):
    await inbox.send("ann", text)
    await lane_when(inbox, "ann", lambda lane: lane.state == state)
    for path in paths:
        assert "secret" in (await as_user("root").get(f"/conversations/ann{path}")).text
    for path in ("", "/turns", "/transcript"):
        assert "secret" not in (await as_user("ann").get(f"/conversations/ann{path}")).text


async def test_only_an_operator_sees_data_and_errors_in_updates(as_user, inbox):
    await inbox.set_policy("ann", recovery="retry", max_attempts=1)
    for text in ("tool", "fail"):
        await inbox.wait(await inbox.send("ann", text))
    path = "/conversations/ann/updates?after=0"
    await inbox.shutdown()  # This transport gives a stream only once it has ended.
    operator, user = await as_user("root").get(path), await as_user("ann").get(path)
    assert "secret" in operator.text
    assert "turn.failed" in user.text
    assert "secret" not in user.text


async def test_a_download_link_is_under_the_mount(as_user):
    ann = as_user("ann")
    file = {"media_type": "text/plain", "data": "QUJD"}
    sent = await ann.post("/conversations/ann/messages", json={"attachments": [file]})
    link = "http://shop.example" + sent.json()["attachments"][0]["url"]
    assert (await ann.get(link)).content == b"ABC"
    assert (await as_user("bob").get(link)).status_code == 403


async def test_a_form_on_another_site_cannot_use_a_visitors_cookies(as_user):
    path, site = "/conversations/ann/messages", {"Sec-Fetch-Site": "cross-site"}
    forged = await as_user("ann").post(path, content='{"text": "x"}', headers=site)
    preflighted = await as_user("ann").post(path, json={"text": "x"}, headers=site)
    assert (forged.status_code, preflighted.status_code) == (403, 202)


async def test_authorize_may_raise_and_a_wrong_answer_lets_nobody_in(as_user):
    expired = await as_user("expired").get("/conversations")
    assert expired.json() == {"error": {"code": "unauthorized", "message": "Sign in again."}}
    assert (await as_user("careless").get("/conversations")).status_code == 500


@pytest.mark.parametrize("wrong", [None, lambda request, conversation: Access()])
def test_authorize_must_be_an_async_function(tmp_path, wrong):
    with pytest.raises(Invalid, match="async def"):
        Inbox(tmp_path / "chat.db").asgi(authorize=wrong)


async def test_a_mount_is_unwell_once_shut_down(as_user, inbox):
    root = as_user("root")
    await inbox.shutdown()
    assert (await root.get("http://shop.example/inbox/healthz")).status_code == 503
    refused = await root.post("/conversations/c/messages", json={"text": "x"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "shutting_down")


async def test_an_open_stream_does_not_keep_the_mounting_app_from_stopping(tmp_path):
    (tmp_path / "host.py").write_text(HOST)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "host:app", "--fd", str(listener.fileno())]
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as host:
            try:
                async with Client(f"http://127.0.0.1:{listener.getsockname()[1]}/inbox") as client:
                    updates = client.updates("c")
                    await client.send("c", "hi")
                    assert (await anext(updates)).type == "message.queued"
                    host.terminate()
                    assert host.wait(DEADLINE_S) in (0, -signal.SIGTERM)
            finally:
                host.kill()
