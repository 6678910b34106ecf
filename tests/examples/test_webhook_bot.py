import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from tests.adapters.script import until

HOOK = {"id": "w/1", "chat": "team/7", "user": "ann", "text": "hello"}


class Platform(BaseHTTPRequestHandler):
    """Answers with the server's `statuses`, and after them with 200."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.posts.append((self.headers["idempotency-key"], body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("retry-after", "0")
        self.end_headers()


@pytest.fixture
def platform():
    with HTTPServer(("127.0.0.1", 0), Platform) as server:
        server.posts, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def bot(example, platform, monkeypatch):
    monkeypatch.setenv("PLATFORM_URL", f"http://127.0.0.1:{platform.server_port}")
    monkeypatch.setenv("WEBHOOK_SECRET", "s3")
    bot = example("webhook_bot")
    transport, headers = httpx.ASGITransport(bot.app), {"x-webhook-secret": "s3"}
    async with (
        bot.lifespan(bot.app),
        httpx.AsyncClient(transport=transport, base_url="http://bot", headers=headers) as bot.http,
    ):
        yield bot


async def outbox(bot, platform):
    """The counts, once there has been a post and nothing is pending."""

    async def drained():
        counts = platform.posts and (await bot.inbox.status("team%2F7")).outbox
        return counts and not counts.pending and counts

    return await until(drained)


async def test_repeated_webhooks_get_one_reply_through_a_flaky_platform(bot, platform):
    platform.statuses = [429, 503]
    for _ in range(3):
        assert (await bot.http.post("/webhook", json=HOOK)).status_code == 204
    assert (await outbox(bot, platform)).failed == 0
    key = platform.posts[0][0]
    assert platform.posts == [(key, {"chat": "team/7", "text": "You said: hello"})] * 3


async def test_a_refusal_is_recorded_and_not_repeated(bot, platform):
    platform.statuses = [403]
    await bot.http.post("/webhook", json=HOOK)
    assert ((await outbox(bot, platform)).failed, len(platform.posts)) == (1, 1)


async def test_the_reply_to_an_event_and_a_post_reach_the_chat(bot, platform):
    async def has_posts(count):
        return len(platform.posts) == count

    await bot.http.post("/webhook", json=HOOK)
    await until(lambda: has_posts(1))
    await bot.inbox.push("team%2F7", "shop", "e1", "shipped", lane="ann")
    await until(lambda: has_posts(2))
    await bot.inbox.post("team%2F7", "Sam here.", lane="ann")
    await until(lambda: has_posts(3))
    assert [body for _, body in platform.posts[1:]] == [
        {"chat": "team/7", "text": text} for text in ("You said: shipped", "Sam here.")
    ]


async def test_a_bad_webhook_is_refused(bot):
    refused = [
        await bot.http.post("/webhook", json=HOOK, headers={"x-webhook-secret": "guess"}),
        await bot.http.post("/webhook", json={"text": "hello"}),
        await bot.http.post("/webhook", json=HOOK | {"text": ""}),
    ]
    assert [response.status_code for response in refused] == [401, 400, 400]
    assert (await bot.inbox.conversations()).items == []
