"""The contract that is offered to those who write a door, on each of ours."""

from tests.doors.fake_discord import FakeDiscord
from tests.doors.fake_slack import FakeSlack
from tests.doors.fake_telegram import TelegramPlatform
from turnlane.testing.doors import ChatContract


class TestTelegram(ChatContract):
    lacks = ("deletions",)

    def platform(self):
        return TelegramPlatform().serving()


class TestSlack(ChatContract):
    def platform(self):
        return FakeSlack().serving()


class TestDiscord(ChatContract):
    def platform(self):
        return FakeDiscord().serving()
