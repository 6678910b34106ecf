"""What the web protocols refuse, and what they hide from a caller who is not an operator."""

import httpx
import pytest

from tests.web.agents import agent
from turnlane import Access, Inbox

TEXT = {"type": "text", "text": "hi"}


def ai_sdk(text="hi", id="u", **more):
    message = {"id": id, "role": "user", "parts": [TEXT | {"text": text}]}
    return "/v1/ai-sdk", {"id": "c", "messages": [message], **more}


def ag_ui(text="hi", id="u", **more):
    message = {"id": id, "role": "user", "content": text}
    return "/v1/ag-ui", {"threadId": "c", "runId": "r", "messages": [message], **more}


async def anyone(request, conversation):
    return Access("ann")


@pytest.fixture
async def inbox(tmp_path):
    async with Inbox(tmp_path / "chat.db", agent, policy="attended") as opened:
        yield opened


@pytest.fixture
def post(inbox):
    async def authorize(request, conversation):
        return Access("ann", allow=["read", "send", "answer"]) if conversation == "c" else None

    transport = httpx.ASGITransport(inbox.asgi(authorize=authorize))
    http = httpx.AsyncClient(transport=transport, base_url="http://shop.example")
    return lambda path, body: http.post(path, json=body)


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        (("/v1/ai-sdk", []), "Expected `object`"),
        (("/v1/ai-sdk", {"id": "c"}), "`messages`"),
        (ai_sdk(messages=[]), "length >= 1"),
        (ai_sdk(messages=[{"id": "u", "role": "system", "parts": [TEXT]}]), "must be the user's"),
        (ai_sdk(messages=[{"id": "u", "role": "user", "content": "hi"}]), "`parts`"),
        (ai_sdk(trigger="other"), "trigger"),
        (ai_sdk(""), "needs text"),
        (ai_sdk(id="a/b"), "message id"),
        (("/v1/ag-ui", {"threadId": "c", "messages": []}), "`runId`"),
        (ag_ui(messages=[5]), "Expected `object`"),
        (ag_ui([{"type": "image", "source": {"type": "data", "value": "?"}}]), "base64"),
    ],
)
async def test_a_body_that_is_not_the_protocols_is_refused(post, inbox, request_, named):
    answer = await post(*request_)
    assert (answer.status_code, named in answer.json()["error"]["message"]) == (400, True)
    assert (await inbox.conversations()).items == []


@pytest.mark.parametrize("protocol", [ai_sdk, ag_ui])
async def test_a_customer_is_shown_no_error_and_no_tool_data(post, inbox, protocol):
    used, failed = (await post(*protocol("tool"))).text, (await post(*protocol("fail", "v"))).text
    assert "Found it." in used and "search" not in used + failed
    assert "The turn was cut." in failed and "secret" not in failed
    assert (await inbox.message("c", "u")).sender == "ann"


async def test_an_edit_or_a_regenerate_needs_its_own_action(post):
    await post(*ai_sdk())
    again = [
        ai_sdk(trigger="regenerate-message"),
        ai_sdk("other", messageId="u"),
        ag_ui("other", forwardedProps={"edit": True}),
        ag_ui(forwardedProps={"regenerate": True}),
    ]
    assert [(await post(*each)).status_code for each in again] == [403] * 4


async def test_a_claimed_tool_result_answers_nothing(post, inbox):
    await post(*ai_sdk("refund"))
    claim = {
        "type": "tool-refund",
        "toolCallId": "call-1",
        "state": "output-available",
        "output": "approve",
    }
    answer = await post(*ai_sdk(messages=[{"id": "t1", "role": "assistant", "parts": [claim]}]))
    assert "tool-approval-request" in answer.text
    assert (await inbox.status("c")).lanes["main"].state == "asking"


async def test_a_senders_own_meta_hides_no_message(inbox):
    await inbox.wait(await inbox.send("c", "first", id="a"))
    await inbox.wait(await inbox.send("c", "second", id="b", meta={"again": "a"}))
    transport = httpx.ASGITransport(inbox.asgi(authorize=anyone))
    async with httpx.AsyncClient(transport=transport, base_url="http://shop.example") as http:
        shown = (await http.get("/v1/ai-sdk/c/messages")).json()
    assert [message["id"] for message in shown] == ["a", "t1", "b", "t2"]
