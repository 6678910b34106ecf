"""Every route and stream, for every kind of caller."""

import asyncio

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from tests.http.agents import scripted
from tests.http.watching import lane_when
from turnlane import Access, Inbox
from turnlane.doors.http.routes import OPERATIONS

CALLERS = {
    "operator": Access("root", operator=True),
    "tenant": Access("sam", operator=True, prefix="a:"),
    "other tenant": Access("kim", operator=True, prefix="b:"),
    "lane operator": Access("lee", operator=True, lanes=["ann"]),
    "person": Access("ann"),
    "ann": Access("ann", lanes=["ann"]),
    "bob": Access("bob", lanes=["bob"]),
    "writer": Access("ann", allow=["send"]),
    "reader": Access("ann", operator=True, allow=["read"]),
    "stranger": None,
}
#: Those who may do a thing to the whole conversation, or within the lane "ann".
OPERATORS = {"operator", "tenant"}
PEOPLE = OPERATORS | {"person"}
LANE_OPERATORS = OPERATORS | {"lane operator"}
LANE_PEOPLE = PEOPLE | {"lane operator", "ann"}
READERS = LANE_PEOPLE | {"reader"}
ANY_OPERATOR = LANE_OPERATORS | {"other tenant", "reader"}

#: What no answer to that caller may hold.
HIDDEN = {
    "bob": "ann",
    "ann": "bob",
    "lane operator": "bob",
    "tenant": "b:1",
    "other tenant": "a:1",
}

IN_LANE = {"lane": "ann"}
UI_MESSAGE = {"id": "u", "role": "user", "parts": [{"type": "text", "text": "hi"}]}
RUN = {"threadId": "a:1", "runId": "r", "messages": [{"id": "u", "role": "user", "content": "hi"}]}
#: Each route's path (under the conversation's, unless it is whole), its body, and who may call it.
ROUTES = {
    "send": ("/messages", {"text": "hi", **IN_LANE}, LANE_PEOPLE | {"writer"}),
    "message": ("/messages/queued", None, READERS),
    "edit": ("/messages/queued", {"text": "changed"}, LANE_PEOPLE),
    "withdraw": ("/messages/queued", None, LANE_PEOPLE),
    "send_now": ("/messages/queued/send-now", None, LANE_PEOPLE),
    "stop": ("/stop", {"turn": "{turn}", "lane": "bob"}, LANE_PEOPLE),
    "resume": ("/resume", {"lane": "{job}"}, LANE_PEOPLE),
    "release": ("/release", IN_LANE, LANE_PEOPLE),
    "dismiss": ("/dismiss", IN_LANE, LANE_PEOPLE),
    "resolve": ("/resolve", {"step": "s{number}.1.x", "outcome": "done"}, LANE_OPERATORS),
    "answer": ("/answer", {"question": "{question}", "answer": "yes"}, LANE_PEOPLE),
    "post": ("/posts", {"text": "hi", "through": "queued"}, LANE_OPERATORS),
    "take_over": ("/take-over", None, OPERATORS),
    "hand_back": ("/hand-back", None, OPERATORS),
    "outbox": ("/outbox", None, OPERATORS | {"reader"}),
    "retry_outgoing": ("/outbox/o1/retry", None, OPERATORS),
    "drop_outgoing": ("/outbox/o1", None, OPERATORS),
    "schedule": ("/timers/ann-timer", {"text": "x", "after": 900, **IN_LANE}, LANE_OPERATORS),
    "unschedule": ("/timers/ann-timer", None, LANE_PEOPLE),
    "cancel_job": ("/jobs/{job}/cancel", None, LANE_PEOPLE),
    "reset": ("/reset", None, PEOPLE),
    "compact": ("/compact", {"summary": "So far.", "through": 1}, OPERATORS),
    "rewind": ("/rewind", {"turn": "{turn}"}, LANE_PEOPLE),
    "set_policy": ("/policy", {"window": 1}, OPERATORS),
    "status": ("?lane=ann", None, READERS),
    "delete": ("", None, PEOPLE),
    "transcript": ("/transcript", None, READERS | {"bob"}),
    "turns": ("/turns", None, READERS | {"bob"}),
    "attachment": ("/attachments/{file}", None, READERS),
    "updates": ("/updates?after=0", None, READERS | {"bob"}),
    "conversations": ("/v1/conversations", None, ANY_OPERATOR),
    "summaries": ("/v1/updates", None, ANY_OPERATOR),
    "push": (
        "/v1/sources/s/events",
        {"id": "1", "conversation": "a:1", "text": "x", **IN_LANE},
        LANE_OPERATORS,
    ),
    "ai_sdk": ("/v1/ai-sdk", {"id": "a:1", "messages": [UI_MESSAGE], **IN_LANE}, LANE_PEOPLE),
    "ai_sdk_stream": ("/v1/ai-sdk/a:1/stream?lane=ann", None, READERS),
    "ai_sdk_messages": ("/v1/ai-sdk/a:1/messages?lane=ann", None, READERS),
    "ag_ui": ("/v1/ag-ui", RUN | {"forwardedProps": IN_LANE}, LANE_PEOPLE),
    "overview": ("/v1/overview", None, ANY_OPERATOR),
    "markdown": ("/v1/markdown", {"texts": []}, ANY_OPERATOR),
}


async def authorize(request, conversation):
    if (name := request.headers["caller"]).isdigit():
        raise HTTPException(int(name), "The shop says no.", {"Retry-After": "7"})
    return CALLERS[name]


@pytest.fixture
async def inbox(tmp_path):
    async with Inbox(tmp_path / "chat.db", scripted, policy="attended", grace=0.1) as opened:
        yield opened


@pytest.fixture
def http(inbox):
    app = FastAPI()
    app.mount("/inbox", inbox.asgi(authorize=authorize))
    transport = httpx.ASGITransport(app)
    return lambda name: httpx.AsyncClient(
        transport=transport, base_url="http://shop.example/inbox", headers={"caller": name}
    )


@pytest.fixture
async def ids(inbox):
    """The lane "ann" of "a:1" has a turn that waits for its job's question, and all else."""
    file = {"media_type": "text/plain", "data": b"ann-file"}
    await inbox.wait(await inbox.send("b:1", "hello"))
    await inbox.wait(await inbox.send("a:1", "bob-words", lane="bob"))
    await inbox.compact("a:1", "ann-summary", 1)
    await inbox.send("a:1", "join ask", lane="ann")
    lane = await lane_when(inbox, "a:1", lambda lane: lane.questions, "ann")
    queued = await inbox.send("a:1", "ann-words", id="queued", lane="ann", attachments=[file])
    await inbox.schedule("a:1", "ann-timer", "x", after=900, lane="ann")
    (question,) = lane.questions
    return {
        "turn": lane.turn.id,
        "number": lane.turn.id[1:],
        "question": question.id,
        "job": question.job,
        "file": queued.attachments[0].id,
    }


def test_every_route_has_a_row():
    assert sorted(ROUTES) == sorted(operation.name for operation in OPERATIONS)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
async def test_a_route_is_refused_to_all_but_those_in_its_row(operation, http, inbox, ids):
    path, body, allowed = ROUTES[operation.name]
    path = (path if path.startswith("/v1") else f"/v1/conversations/a:1{path}").format(**ids)
    body = body and {k: v.format(**ids) if isinstance(v, str) else v for k, v in body.items()}
    if operation.name in ("updates", "summaries"):
        await inbox.shutdown()  # This transport gives a stream only once it has ended.
    seq = (await inbox.status("a:1")).seq
    for name in CALLERS.keys() - allowed:
        assert (await http(name).request(operation.method, path, json=body)).status_code == 403, (
            name
        )
    assert (await inbox.status("a:1")).seq == seq
    for name in sorted(allowed, key=lambda name: CALLERS[name].lanes is None):
        answer = await http(name).request(operation.method, path, json=body)
        assert answer.status_code not in (400, 403, 500), (name, answer.text)
        assert name not in HIDDEN or HIDDEN[name] not in answer.text, name


async def test_a_tenants_list_stream_and_pushes_stay_within_its_prefix(http, inbox, ids):
    tenant = http("other tenant")
    for prefix, found in [("", ["b:1"]), ("b", ["b:1"]), ("b:2", []), ("a:", [])]:
        page = (await tenant.get("/v1/conversations", params={"prefix": prefix})).json()
        assert [each["id"] for each in page["items"]] == found
    stream = asyncio.ensure_future(tenant.get("/v1/updates"))
    await asyncio.sleep(0.2)
    event = {"id": "1", "key": "plan", "text": "x", "wake": False}
    for name, conversation in [("tenant", "a:1"), ("other tenant", "b:1")]:
        body = event | {"conversation": conversation}
        receipt = (await http(name).post("/v1/sources/s/events", json=body)).json()
        assert receipt == {"outcome": "appended", "conversation": conversation}
    await inbox.shutdown()
    assert ("b:1" in (await stream).text, "a:1" in (await stream).text) == (True, False)


async def test_a_push_confined_to_a_lane_reaches_no_other_lanes_or_conversations(http, inbox):
    await inbox.push("c", "s", "1", "bob's", key="k", lane="bob", wake=False, scope="conversation")
    event = {"id": "2", "key": "k", "text": "x", "lane": "ann", "wake": False}
    for more in (
        {"conversation": "c", "scope": "conversation"},
        {"conversation": "d"},
        {"conversation": "e"},
    ):
        receipt = (
            await http("lane operator").post("/v1/sources/s/events", json=event | more)
        ).json()
        assert receipt == {"outcome": "appended", "conversation": more["conversation"]}


async def test_a_person_cannot_choose_an_address_or_read_another_lane_through_an_id(http, ids):
    path = "/v1/conversations/a:1/messages"
    assert (await http("person").post(path, json={"text": "x", "address": "+1"})).status_code == 403
    file = {"media_type": "text/plain", "data": "YW5uLWZpbGU="}
    guess = {"id": "queued", "text": "ann-words", "lane": "bob", "attachments": [file]}
    assert (await http("bob").post(path, json=guess)).status_code == 403
    status = await http("bob").get("/v1/conversations/a:1")
    assert (list(status.json()["lanes"]), "ann" in status.text) == (["bob"], False)


@pytest.mark.parametrize("path", ["/", "/console/main.js", "/metrics"])
async def test_the_console_and_the_metrics_are_for_operators(http, path):
    allowed = {"operator", "reader"} if path == "/metrics" else ANY_OPERATOR
    for name in CALLERS:
        assert (await http(name).get(path)).status_code == (200 if name in allowed else 403), name
    assert (await http("operator").get("/console/%2e%2e/__init__.py")).status_code in (400, 404)


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (401, "unauthorized"),
        (404, "not_found"),
        (409, "refused"),
        (429, "refused"),
        (503, "refused"),
    ],
)
async def test_a_refusal_that_authorize_raises_keeps_its_own_meaning(http, status, code):
    answer = await http(str(status)).get("/v1/conversations/a:1")
    assert (answer.status_code, answer.headers["retry-after"]) == (status, "7")
    assert answer.json() == {"error": {"code": code, "message": "The shop says no."}}


async def test_an_activity_is_shown_to_a_person_only_if_it_is_public(tmp_path):
    async def agent(turn):
        await turn.emit("progress", "half way", public=True)
        await turn.emit("tool", "secret")
        await turn.escalate("secret reason")

    async with Inbox(tmp_path / "other.db", agent, policy="attended") as inbox:
        await inbox.wait(await inbox.send("c", "go"))
        await inbox.shutdown()
        transport = httpx.ASGITransport(inbox.asgi(authorize=authorize))
        person = httpx.AsyncClient(transport=transport, headers={"caller": "person"})
        base = "http://shop.example/v1/conversations/c"
        seen = [(await person.get(base + path)).text for path in ("/updates?after=0", "")]
    assert "half way" in seen[0] and "secret" not in "".join(seen)
