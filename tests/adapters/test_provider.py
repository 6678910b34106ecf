"""`from_model`, and the openai-agents adapter, with the real SDK against a server."""

import pytest
from agents import Agent, OpenAIChatCompletionsModel
from openai import AsyncOpenAI

from tests.adapters.on_openai_agents import adapt
from tests.adapters.provider import CUT, HANG_UP, Provider
from tests.adapters.script import chat, failure, lane, until
from turnlane import Invalid
from turnlane.agents.pydantic_ai import from_model


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with Provider() as server:
        yield server


@pytest.fixture(params=["from_model", "openai_agents"])
async def inbox(request, provider, serve):
    if request.param == "from_model":
        return await serve(from_model("m", provider.url))
    client = AsyncOpenAI(base_url=provider.url, api_key="none", max_retries=0)
    return await serve(adapt(Agent("tested", model=OpenAIChatCompletionsModel("m", client))))


def refusal(status, message="no", headers=None, **error):
    return status, {"message": message, **error}, headers


async def test_the_server_is_sent_the_history(inbox, provider):
    provider.answers = ["Hello."]
    assert await chat(inbox, "Hi") == "Hello."
    await chat(inbox, "Again")
    sent = [(message["role"], message["content"]) for message in provider.requests[1]["messages"]]
    assert sent == [("user", "Hi"), ("assistant", "Hello."), ("user", "Again")]


@pytest.mark.parametrize(
    ("answer", "delay"),
    [
        (refusal(429, headers={"retry-after": "90"}), 90),
        (refusal(429, headers={"retry-after": "soon"}), 5),
        (refusal(500), 5),
        (HANG_UP, 5),
        (CUT, 5),
    ],
    ids=["rate limit", "odd header", "server error", "no answer", "half an answer"],
)
async def test_a_passing_fault_makes_the_turn_wait(inbox, provider, answer, delay):
    provider.answers = [answer]
    message = await inbox.send("c", "hi")

    async def ended():
        now = await lane(inbox)
        return now.turn and now.state != "running" and now

    now = await until(ended)
    assert (now.state, now.waiting_for) == ("waiting", "retry"), now.turn.error
    assert (now.due - message.created).total_seconds() >= delay
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refusal(401, "Incorrect API key provided: sk-abc", code="invalid_api_key"), "API key"),
        (refusal(429, type="insufficient_quota", code="insufficient_quota"), "quota"),
        (refusal(404, code="model_not_found"), "no such model"),
        (refusal(400, "Unknown parameter: top_q"), "top_q"),
    ],
)
async def test_a_lasting_fault_is_an_error_that_names_it(inbox, provider, answer, cause):
    provider.answers = [answer]
    error = await failure(inbox, "hi")
    assert cause in error and "sk-abc" not in error


@pytest.mark.parametrize(
    "answer",
    [
        refusal(400, code="context_length_exceeded"),
        refusal(
            400, "request exceeds the available context size", type="exceed_context_size_error"
        ),
        refusal(400, "prompt is too long: 9 tokens > 8 maximum"),
    ],
)
async def test_each_servers_word_for_too_long_is_understood(inbox, provider, answer):
    provider.answers = ["ok", "ok", answer]
    for text in "abc":
        await chat(inbox, text)
    assert [message["content"] for message in provider.requests[-1]["messages"]] == ["b", "ok", "c"]


async def test_a_server_with_no_eyes_is_told_the_images_name(inbox, provider):
    provider.answers = [refusal(500, "image input is not supported - hint: provide the mmproj")]
    image = {"media_type": "image/png", "name": "cat.png", "data": b"cat"}
    assert await chat(inbox, "Look", attachments=[image]) == "ok"
    shown, named = (request["messages"][0]["content"] for request in provider.requests)
    assert shown[1]["image_url"]["url"] == "data:image/png;base64,Y2F0"
    assert '"cat.png"' in named


@pytest.mark.parametrize(
    ("name", "url", "cause"),
    [
        ("", None, "empty"),
        ("nonsense", None, "provider:model"),
        ("nobody:model", None, "nobody"),
        ("openai:gpt-5", None, "OPENAI_API_KEY"),
        ("anthropic:claude-sonnet-4-5", None, "ANTHROPIC_API_KEY"),
        ("m", "127.0.0.1:8080", "http://"),
        ("m", "http://127.0.0.1:port/v1", "http://"),
    ],
)
def test_a_bad_name_or_a_missing_key_is_one_line(monkeypatch, name, url, cause):
    for provider in ("OPENAI", "ANTHROPIC"):
        for setting in ("API_KEY", "AUTH_TOKEN", "BASE_URL"):
            monkeypatch.delenv(f"{provider}_{setting}", raising=False)
    with pytest.raises(Invalid, match=cause) as refused:
        from_model(name, url)
    assert "\n" not in str(refused.value)
