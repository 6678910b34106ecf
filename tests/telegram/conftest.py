"""A fake Bot API, and inboxes whose Telegram door points at it. These tests run in real time."""

import contextlib

import pytest

from tests.support.agents import Puppet
from tests.telegram.fake import TOKEN, FakeTelegram
from turnlane import Inbox, Policy
from turnlane.doors.telegram import Telegram, door


@pytest.fixture(autouse=True)
def no_real_telegram(monkeypatch):
    """A door that is given no `api_url` is refused here, rather than reach Telegram."""
    monkeypatch.setattr(door, "API_URL", "")
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN", raising=False)


@pytest.fixture
async def telegram():
    async with FakeTelegram().serving() as fake:
        yield fake


@pytest.fixture
async def start(telegram, tmp_path):
    """`await start(agent, "attended", capacity=1)` opens an inbox. Its window defaults to 0."""
    async with contextlib.AsyncExitStack() as stack:

        async def open_inbox(
            agent, preset="unattended", *, allow="everyone", token=TOKEN, options=None, **fields
        ):
            policy = Policy(preset, **{"window": 0, **fields})
            bot = Telegram(allow=allow, api_url=telegram.url, token=token, policy=policy)
            function = agent.run if isinstance(agent, Puppet) else agent
            inbox = Inbox(tmp_path / "bot.db", function, doors=[bot], grace=0.1, **options or {})
            return await stack.enter_async_context(inbox)

        yield open_inbox
