"""Telegram as a platform of the chat layer."""

from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal

import msgspec

from turnlane import Policy, RetryLater, Undeliverable
from turnlane.doors.chat import Arrival, ChatDoor, Disconnected, File, Formatted, Part
from turnlane.doors.telegram import sending
from turnlane.doors.telegram.api import DOWNLOAD_BYTES, ApiError, BotApi
from turnlane.doors.telegram.places import Place
from turnlane.doors.telegram.polling import Poller
from turnlane.doors.telegram.wire import Party

API_URL = "https://api.telegram.org"


class Telegram(ChatDoor):
    """A Telegram bot, for `Inbox(..., doors=[Telegram(allow=[12345])])`.

    `allow` is the user and chat ids that reach the agent, or "everyone". `token` defaults to
    TELEGRAM_BOT_TOKEN. The bot's conversations follow `policy`. Raises `Invalid` for a bad value.
    """

    name = "telegram"
    title, id_pattern = "Telegram", r"-?[0-9]+"
    message_units, download_bytes = sending.MESSAGE_UNITS, DOWNLOAD_BYTES
    buttons, label_characters = 100, 1024

    def __init__(
        self,
        allow: Collection[int] | Literal["everyone"] | None = None,
        *,
        api_url: str | None = None,
        policy: Policy | str | dict[str, Any] = "unattended",
        token: str | None = None,
        name: str = "telegram",
    ) -> None:
        super().__init__(name, allow, policy)
        self._url = self.url(api_url, API_URL)
        self._token = self.token(token, "TELEGRAM_BOT_TOKEN", "123456:ABC-def")

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._poller: Poller | None = None
        async with BotApi(self._url, self._token) as self._api:
            yield

    async def listen(self) -> None:
        try:
            self._poller = self._poller or Poller(self, self._api, await self._identify())
            # After trouble a short poll shows at once whether it is over.
            await self._poller.poll(wait=False)
            while True:
                self.connected(f"@{self._poller.bot.username}")
                await self._poller.poll(wait=True)
        except ApiError as error:
            raise Disconnected(*_diagnosis(error), error.retry_after) from None

    async def _identify(self) -> Party:
        try:
            return msgspec.convert(await self._api.call("getMe"), Party)
        except msgspec.ValidationError:
            raise ApiError(0, "The answer to getMe is not a bot") from None

    def format(self, text: str, is_markdown: bool, destination: str) -> list[Formatted]:
        return sending.messages(text, is_markdown, Place.of(destination).is_group)

    async def send(self, part: Part) -> None:
        place = Place.of(part.destination)
        with _refusals():
            try:
                await sending.send(self._api, part, place)
            except ApiError as error:
                if not error.moved_to:
                    raise
                await sending.send(self._api, part, replace(place, chat=error.moved_to))

    async def download(self, file: File) -> bytes:
        with _refusals():
            return await self._api.download(file.source)

    async def show_working(self, destination: str, is_working: bool) -> None:
        if is_working and not (place := Place.of(destination)).is_direct:
            with _refusals():
                await self._api.call("sendChatAction", action="typing", **place.fields)

    async def pressed(self, press: Arrival, outcome: str, is_open: bool) -> None:
        call, post = self._api.call, press.raw.message
        with suppress(ApiError):
            await call("answerCallbackQuery", callback_query_id=press.raw.id, text=outcome[:100])
        if not is_open:
            await call("editMessageReplyMarkup", chat_id=post.chat.id, message_id=post.message_id)

    async def speaks_for(self, press: Arrival, lane: str) -> bool:
        """An anonymous administrator writes as the group, and presses as themselves."""
        if lane != str(chat := press.raw.message.chat.id):
            return False
        with suppress(ApiError):
            member = await self._api.call("getChatMember", chat_id=chat, user_id=press.raw.user.id)
            return isinstance(member, dict) and member.get("is_anonymous") is True
        return False


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.retry_after is not None:
            raise RetryLater(error.retry_after, str(error)) from None
        if error.permanent:
            raise Undeliverable(f"Telegram refused it: {error}") from None
        raise


def _diagnosis(error: ApiError) -> tuple[str, str]:
    if error.code in (401, 404):
        return "unauthorized", "The bot token is wrong. Check TELEGRAM_BOT_TOKEN with @BotFather."
    if error.code == 409 and "webhook" in str(error).lower():
        return "conflict", "This bot has a webhook, so it cannot poll. Call deleteWebhook."
    if error.code == 409:
        return "conflict", "Another program is polling with this bot's token. Stop one of the two."
    return "unreachable", f"{error}. The door keeps trying, and Telegram keeps updates for a day."
