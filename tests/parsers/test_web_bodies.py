"""Any body of an AI SDK or AG-UI request is either refused with nothing stored, or answered."""

import itertools
import json

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.parsers.inputs import damaged, seeded
from turnlane import Access

NUMBERS = itertools.count()
TEXT = {"type": "text", "text": "hi"}
FILE = {"type": "file", "mediaType": "a/b", "filename": "f", "url": "data:a/b;base64,aGk="}
APPROVAL = {"type": "tool-x", "toolCallId": "c", "state": "approval-responded"}
APPROVAL["approval"] = {"id": "q", "approved": True, "reason": "yes"}
USER = {"id": "u", "role": "user", "parts": [TEXT, FILE, FILE | {"url": "data:,h%69"}]}
AI_SDK = [
    {"messages": [USER], "lane": "main"},
    {"messages": [USER, USER | {"id": "v"}], "messageId": "u", "requestId": "r"},
    {"messages": [USER], "trigger": "regenerate-message", "messageId": "t1"},
    {"messages": [{"id": "t1", "role": "assistant", "parts": [APPROVAL]}]},
]
IMAGE = {"type": "image", "source": {"type": "data", "value": "aGk=", "mimeType": "image/png"}}
WRITTEN = {"id": "u", "role": "user", "content": [TEXT, IMAGE]}
RESUME = {"interruptId": "q", "status": "resolved", "payload": {"approved": True}}
AG_UI = [
    {"runId": "r", "messages": [WRITTEN], "forwardedProps": {"lane": "main", "edit": True}},
    {"runId": "r", "messages": [{"id": "t1", "role": "assistant"}, WRITTEN | {"content": "hi"}]},
    {"runId": "r", "messages": [], "resume": [RESUME]},
]


@pytest.fixture(scope="module")
def http(portal, inbox):
    async def anyone(request, conversation):
        return Access("ann")

    transport = httpx.ASGITransport(inbox.asgi(authorize=anyone))
    client = httpx.AsyncClient(transport=transport, base_url="http://shop.example")
    with portal.wrap_async_context_manager(client):
        yield client


async def is_stored(inbox, conversation):
    return bool((await inbox.conversations(prefix=conversation)).items)


async def refused_or_answered(http, inbox, path, key, body):
    conversation = f"c{next(NUMBERS)}."
    answer = await http.post(path, json=body | {key: conversation})
    if answer.status_code == 200:
        events = [line[6:] for line in answer.text.split("\n") if line.startswith("data: ")]
        last = json.loads([event for event in events if event != "[DONE]"][-1])
        assert last["type"] in ("finish", "RUN_FINISHED"), answer.text
    else:
        assert answer.json()["error"]["code"] in ("invalid", "too_large"), answer.text
        assert not await is_stored(inbox, conversation)


@seeded(40)
@given(damaged(AI_SDK))
def test_an_ai_sdk_body(portal, http, inbox, body):
    portal.call(refused_or_answered, http, inbox, "/v1/ai-sdk", "id", body)


@seeded(40)
@given(damaged(AG_UI))
@example({"runId": "r", "messages": [{"role": "assistant"}, WRITTEN]})
def test_an_ag_ui_body(portal, http, inbox, body):
    portal.call(refused_or_answered, http, inbox, "/v1/ag-ui", "threadId", body)


@seeded(10)
@given(st.binary(min_size=1, max_size=20))
def test_the_bytes_of_a_data_url_survive(portal, http, inbox, data):
    async def stored():
        conversation, url = f"c{next(NUMBERS)}.", "data:," + "".join(f"%{b:02x}" for b in data)
        message = USER | {"parts": [FILE | {"url": url}]}
        await http.post("/v1/ai-sdk", json={"id": conversation, "messages": [message]})
        (file,) = (await inbox.message(conversation, "u")).attachments
        return (await inbox.attachment(conversation, file.id))[1]

    assert portal.call(stored) == data
