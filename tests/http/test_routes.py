"""The routes, as any HTTP client sees them."""

import asyncio
import base64

import pytest

from tests.http.watching import blocked, hanging, lane_when


def refusal(response):
    error = response.json()["error"]
    assert error["message"]
    return response.status_code, error["code"]


async def test_a_send_is_202_and_its_repeat_200(http, chat):
    path = f"/v1/conversations/{chat}/messages"
    first = await http.post(path, json={"text": "hi", "id": "m1", "meta": {"a": [1]}})
    again = await http.post(path, json={"text": "hi", "id": "m1"})
    other = await http.post(path, json={"text": "ho", "id": "m1"})
    assert (first.status_code, first.json()["duplicate"]) == (202, False)
    assert (again.status_code, again.json()["duplicate"]) == (200, True)
    assert refusal(other) == (409, "id_conflict")
    done = (await http.get(f"{path}/m1?wait=60")).json()
    assert (done["state"], done["reply"], done["meta"]) == ("answered", "echo hi", {"a": [1]})
    assert done["created"].endswith("Z")


async def test_an_action_needs_no_body_and_takes_no_unknown_field(http, client, chat):
    await hanging(client, chat)
    base = f"/v1/conversations/{chat}"
    for action in ("stop", "resume", "release", "reset", "messages/m/send-now"):
        response = await http.post(f"{base}/{action}", json={"lnae": "main"})
        assert refusal(response) == (400, "invalid")
        assert "lnae" in response.text
    assert (await http.post(f"{base}/stop")).json()["lanes"]["main"]["state"] == "interrupted"


async def test_before_null_moves_last_and_leaving_it_out_moves_nothing(http, client, chat):
    await hanging(client, chat)
    for id in "ab":
        await client.send(chat, id, id=id)

    async def order(**body):
        await http.patch(f"/v1/conversations/{chat}/messages/a", json=body)
        return [entry.text for entry in (await client.status(chat)).lanes["main"].queue]

    assert await order(text="A") == ["A", "b"]
    assert await order(before=None) == ["b", "A"]
    assert await order(text="a", before="b") == ["a", "b"]


async def test_each_refusal_has_its_status_and_code(http, client, chat):
    base = f"/v1/conversations/{chat}"
    assert refusal(await http.get(base)) == (404, "not_found")
    await client.set_policy(chat, capacity=1)
    read = await hanging(client, chat)
    await client.send(chat, "one", id="one")
    assert refusal(await http.post(f"{base}/messages", json={"text": "2"})) == (429, "queue_full")
    assert refusal(await http.delete(f"{base}/messages/{read.id}")) == (409, "already_read")
    assert refusal(await http.post(f"{base}/resume")) == (409, "not_resumable")
    assert (await http.delete(f"{base}/messages/one")).json()["text"] == "one"
    assert refusal(await http.post(f"{base}/messages/one/send-now")) == (409, "stale")
    assert (await http.delete(base)).status_code == 204
    assert refusal(await http.get(base)) == (404, "not_found")


async def test_an_unknown_route_or_method_is_an_error_of_the_same_shape(http):
    assert refusal(await http.get("/v1/nothing")) == (404, "not_found")
    response = await http.put("/v1/conversations/c/messages/m")
    assert refusal(response) == (405, "invalid")
    assert set(response.headers["allow"].split(", ")) == {"GET", "HEAD", "PATCH", "DELETE"}


async def test_a_blocked_lane_refuses_sends_until_its_step_is_resolved(http, client, chat):
    (step,) = (await blocked(client, chat)).uncertain
    base = f"/v1/conversations/{chat}"
    refused = await http.post(f"{base}/messages", json={"text": "x"})
    assert refusal(refused) == (409, "recovery_required")
    await http.post(f"{base}/resolve", json={"step": step.id, "outcome": "done", "result": 7})
    await http.post(f"{base}/resume")
    await lane_when(client, chat, lambda lane: lane.state == "idle")
    assert (await client.transcript(chat)).items[-1].text == "charged 7"


@pytest.mark.parametrize("id", ["a%2Fb", "a%2fmessages%2Fm", "%FF", "a%00", "%2E%2E%2E", "x" * 257])
async def test_an_unfit_id_in_a_path_is_invalid(http, id):
    assert refusal(await http.delete(f"/v1/conversations/{id}")) == (400, "invalid")


@pytest.mark.parametrize(
    "query",
    [
        "/transcript?limit=1001",
        "/transcript?limit=0",
        "/transcript?after=-1",
        "/transcript?after=99999999999999999999999",
        "/transcript?before=soon",
        "/turns?state=odd",
        "/messages/m?wait=nan",
        "/messages/m?wait=-1",
        "/updates?after=x",
        "/updates?after=-1",
    ],
)
async def test_a_bad_query_is_invalid(http, client, chat, query):
    await client.send(chat, "hi", id="m")
    assert refusal(await http.get(f"/v1/conversations/{chat}{query}")) == (400, "invalid")


async def test_an_attachment_is_a_download_that_no_browser_runs(http, chat):
    page = b"<script>alert(1)</script>"
    name = 'é"; Set-Cookie: a.html'
    file = {"media_type": "text/html", "name": name, "data": base64.b64encode(page).decode()}
    sent = await http.post(f"/v1/conversations/{chat}/messages", json={"attachments": [file]})
    response = await http.get(sent.json()["attachments"][0]["url"])
    assert response.content == page
    assert response.headers["content-disposition"] == (
        "attachment; filename*=UTF-8''%C3%A9%22%3B%20Set-Cookie%3A%20a.html"
    )
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in response.headers["content-security-policy"]


async def test_events_are_pushed_replaced_and_retracted_on_one_route(http, chat):
    async def push(id, **fields):
        body = {"id": chat + id, "conversation": chat, "key": chat, "wake": False, **fields}
        return await http.post("/v1/sources/editor/events", json=body)

    assert (await push("1", text="v1", initial=True)).json() == {
        "outcome": "first",
        "conversation": chat,
    }
    assert (await push("2", text="v2")).json()["outcome"] == "replaced"
    assert (await push("3", retract=True)).json()["outcome"] == "retracted"
    assert (await push("4", text="plain", key=None)).json()["outcome"] == "appended"
    assert refusal(await push("5")) == (400, "invalid")
    assert refusal(await push("6", retract=True, key=None)) == (400, "invalid")
    assert refusal(await push("7", retract=True, deferred=True)) == (400, "invalid")


async def test_markdown_is_rendered_within_bounds(http):
    async def render(*texts):
        return await http.post("/v1/markdown", json={"texts": texts})

    html = ["<p><em>a</em></p>\n", "<p>&lt;b&gt;</p>\n"]
    assert (await render("*a*", "<b>")).json() == {"html": html}
    assert refusal(await render(*"x" * 201)) == (400, "invalid")
    assert refusal(await render("x" * 2**20, "x" * 2**20)) == (413, "too_large")


async def test_the_server_has_health_metrics_a_console_and_its_worker(http):
    assert (await http.get("/healthz")).json() == {"status": "ok"}
    assert "turnlane_store_up 1" in (await http.get("/metrics")).text
    assert (await http.get("/")).headers["content-type"].startswith("text/html")
    assert len((await http.get("/v1/overview")).json()["workers"]) == 1


async def events(response):
    """Server-sent events as dicts, read as naively as `splitlines` reads."""
    event = {}
    async for line in response.aiter_lines():
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            event[name] = value
        elif event:
            yield event
            event = {}


async def test_stored_updates_are_numbered_and_deltas_are_not(http, client, chat):
    async with http.stream("GET", f"/v1/conversations/{chat}/updates") as response:
        await client.send(chat, "hang")
        seen = []
        async for event in events(response):
            seen.append(event)
            if "🙂" in event["data"]:
                break
    numbered = [event for event in seen if event["event"] != "turn.delta"]
    assert [int(event["id"]) for event in numbered] == list(range(1, len(numbered) + 1))
    assert {"message.queued", "turn.started"} <= {event["event"] for event in numbered}
    assert seen[-1].keys() == {"event", "data"}
    assert "far\\u2028🙂" in seen[-1]["data"]


async def test_last_event_id_wins_over_the_query_as_a_browser_needs(http, client, chat):
    await client.wait(await client.send(chat, "hi"))
    path = f"/v1/conversations/{chat}/updates?after=0"
    for headers, first in (({}, "1"), ({"Last-Event-ID": "2"}, "3")):
        async with http.stream("GET", path, headers=headers) as response:
            assert (await anext(events(response)))["id"] == first


async def test_head_on_a_stream_ends(http, chat):
    response = await http.head(f"/v1/conversations/{chat}/updates")
    assert response.headers["content-type"].startswith("text/event-stream")


async def test_many_watchers_each_get_every_update(client, chat):
    async def numbers(watcher):
        found = []
        async for update in watcher:
            found.append(update.seq)
            if update.type == "turn.completed":
                break
        return found

    watchers = [client.updates(chat) for _ in range(50)]
    await client.send(chat, "hi")
    seen = await asyncio.gather(*map(numbers, watchers))
    assert seen == [list(range(1, len(seen[0]) + 1))] * 50
