"""`Client` accepts the fields and values that a later release's server may add."""

import contextlib

import msgspec
import pytest
from starlette.responses import JSONResponse, Response

from turnlane import Client, Inbox, StoreUnavailable
from turnlane.doors.cli import words
from turnlane.doors.http import server


@pytest.fixture
async def status(tmp_path):
    async with Inbox(tmp_path / "turnlane.db") as inbox:
        await inbox.send("c", "hello")
        return msgspec.to_builtins(await inbox.status("c"))


@pytest.fixture
def answering(monkeypatch):
    @contextlib.asynccontextmanager
    async def serve(response):
        monkeypatch.setattr(server, "standalone", lambda *_: response)
        with server.listen("127.0.0.1", 0, None) as listener:
            url = server.url_of(listener)
            async with server.serving(None, listener, None), Client(url) as client:
                yield client

    return serve


async def test_a_new_policy_field_state_and_reason_are_accepted(status, answering):
    status["policy"] |= {"patience": 3, "drain": "some"}
    lane = status["lanes"]["main"]
    lane |= {"state": "dreaming", "colour": "blue"}
    lane["queue"][0] |= {"waiting_for": "the moon", "kind": "dream"}
    async with answering(JSONResponse(status)) as client:
        read = await client.status("c")
    (entry,) = read.lanes["main"].queue
    assert (read.policy.drain, read.lanes["main"].state) == ("some", "dreaming")
    assert (entry.waiting_for, entry.kind, entry.text) == ("the moon", "dream", "hello")
    assert entry.created.tzinfo is not None
    assert words.message_line(entry).startswith("queued, waiting for the moon")


async def test_a_new_state_is_accepted_in_a_page_and_on_a_stream(answering):
    summary = {"id": "c", "updated": "2027-01-01T00:00:00Z", "state": "dreaming", "seq": 1}
    summary |= {"states": ["dreaming"], "queued": 0, "held": 0, "events": 0, "feedback": 0}
    async with answering(JSONResponse({"items": [summary], "next": "more"})) as client:
        page = await client.conversations()
    assert (page.items[0].states, page.next) == (["dreaming"], "more")
    frame = b"data: %b\n\n" % msgspec.json.encode(summary)
    async with answering(Response(frame, media_type="text/event-stream")) as client:
        assert (await anext(client.updates())).state == "dreaming"


@pytest.mark.parametrize("wrong", [{"seq": "many"}, {"lanes": []}, {"policy": {}}])
async def test_an_answer_of_another_shape_is_still_refused(status, answering, wrong):
    async with answering(JSONResponse(status | wrong)) as client:
        with pytest.raises(StoreUnavailable, match="something else answered"):
            await client.status("c")
