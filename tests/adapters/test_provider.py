"""`from_model`, against a server."""

import pytest

from tests.adapters.script import Refuse, Script, chat
from turnlane import Invalid
from turnlane.agents.pydantic_ai import from_model


@pytest.fixture
def model(monkeypatch, serve):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    return lambda script, **options: serve(from_model("m", f"{script.provider.url}/v1", **options))


async def test_the_server_is_sent_the_history(model):
    inbox = await model(script := Script("Hello."))
    assert await chat(inbox, "Hi") == "Hello."
    await chat(inbox, "Again")
    assert script.requests[1].lines == [("user", "Hi"), ("assistant", "Hello."), ("user", "Again")]


async def test_a_server_with_no_eyes_is_told_the_images_name(model):
    script = Script(Refuse(500, "image input is not supported - hint: provide the mmproj"), "ok")
    image = {"media_type": "image/png", "name": "cat.png", "data": b"cat"}
    assert await chat(await model(script), "Look", attachments=[image]) == "ok"
    shown, named = script.requests
    assert (shown.of("image"), named.of("image")) == ([b"cat"], [])
    assert '"cat.png"' in named.of("user")[0]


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
