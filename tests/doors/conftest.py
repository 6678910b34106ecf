"""Inboxes whose door points at a fake Slack or Discord. These tests run in real time."""

import contextlib

import pytest

from tests.doors.fake_discord import FakeDiscord
from tests.doors.fake_slack import FakeSlack
from tests.support.agents import Puppet
from tests.telegram.fake import until
from turnlane import Inbox, Policy
from turnlane.doors.discord import door as discord_door
from turnlane.doors.slack import door as slack_door
from turnlane.doors.slack import events as slack_events


@pytest.fixture(autouse=True)
def no_real_platform(monkeypatch):
    """A door that is given no `api_url` is refused here, rather than reach its platform."""
    for module in (slack_door, discord_door):
        monkeypatch.setattr(module, "API_URL", "")
    for name in FakeSlack.environment | FakeDiscord.environment:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def patient_lookups(monkeypatch):
    """A busy machine would otherwise look like a slow Slack, and cost a test its names."""
    monkeypatch.setattr(slack_events, "LOOKUP_S", 30)


@pytest.fixture(params=["slack", "discord"])
async def fake(request):
    async with {"slack": FakeSlack, "discord": FakeDiscord}[request.param]().serving() as serving:
        yield serving


async def reported(inbox, state):
    async def detail():
        return next((d.detail for d in (await inbox.overview()).doors if d.state == state), None)

    return await until(detail)


async def said(fake, count):
    await until(lambda: len(fake.sent) >= count)
    return [sent.text for sent in fake.sent]


@pytest.fixture
async def start(fake, tmp_path):
    """`await start(agent)` opens an inbox, and waits until its door is in the state `state`."""
    async with contextlib.AsyncExitStack() as stack:

        async def open_inbox(agent, *, state="connected", options=None, **settings):
            door = fake.door(
                Policy("unattended", window=0, when_busy="queue", drain="one"), **settings
            )
            function = agent.run if isinstance(agent, Puppet) else agent
            inbox = Inbox(tmp_path / "bot.db", function, doors=[door], grace=0.1, **options or {})
            await stack.enter_async_context(inbox)
            await reported(inbox, state)
            return inbox

        yield open_inbox
