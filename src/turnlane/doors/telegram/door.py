"""The door: its configuration, and its life on the worker that holds its lease."""

import asyncio
import logging
import os
import re
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any, Literal, TypeVar

import httpx
import msgspec

from turnlane.core.errors import Invalid, RetryLater
from turnlane.core.policy import Policy, backoff
from turnlane.doors.telegram import delivery
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.arrival import Place
from turnlane.doors.telegram.indicator import Indicator
from turnlane.doors.telegram.intake import Intake
from turnlane.doors.telegram.polling import Poller
from turnlane.doors.telegram.wire import Party
from turnlane.inbox.port import Port
from turnlane.runtime.outgoing import Outgoing

log = logging.getLogger("turnlane.telegram")

API_URL = "https://api.telegram.org"

T = TypeVar("T")


class Telegram:
    """A Telegram bot, for `Inbox(..., doors=[Telegram(allow=[12345])])`.

    `allow` is the user and chat ids that reach the agent, or "everyone". `token` defaults to
    TELEGRAM_BOT_TOKEN. The bot's conversations follow `policy`. Raises `Invalid` for a bad value.
    """

    name = "telegram"

    def __init__(
        self,
        allow: Collection[int] | Literal["everyone"] | None = None,
        *,
        api_url: str | None = None,
        policy: Policy | str | dict[str, Any] = "unattended",
        token: str | None = None,
    ) -> None:
        self.policy = Policy.of(policy)
        self._allow = _checked_allow(allow)
        self._url = _checked_url(API_URL if api_url is None else api_url)
        self._token = _checked_token(os.getenv("TELEGRAM_BOT_TOKEN") if token is None else token)
        self._api: BotApi | None = None

    async def run(self, port: Port) -> None:
        """Poll until cancelled. Called by the worker that holds the bot's lease."""
        line = _Line(port)
        try:
            async with BotApi(self._url, self._token) as api, asyncio.TaskGroup() as tasks:
                self._api = api
                bot = await line.persist(lambda: _identify(api))
                tasks.create_task(Indicator(port, api, tasks).watch())
                poller = Poller(api, bot, Intake(port, api, self._allow).admit, tasks)
                while True:
                    # After trouble a short poll shows at once whether it is over.
                    await line.persist(lambda: poller.poll(wait=line.sound))
                    await line.report("connected", f"@{bot.username}")
        finally:
            self._api = None

    async def deliver(self, outgoing: Outgoing, destination: str) -> None:
        """Send a reply, a notice or a question to a chat. Called by the outbox."""
        if self._api is None:
            raise RetryLater(0.5, "the Telegram door has not started")
        await delivery.deliver(self._api, outgoing, Place.of(destination))


class _Line:
    """The state of the connection to Telegram, logged and reported when it changes."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._reported = ("", "")

    @property
    def sound(self) -> bool:
        return self._reported[0] == "connected"

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await call()
            except ApiError as error:
                failures += 1
                await self.report(*_diagnosis(error))
                await asyncio.sleep(error.retry_after or backoff(failures))

    async def report(self, state: str, detail: str) -> None:
        if (state, detail) != self._reported:
            level = logging.INFO if state == "connected" else logging.ERROR
            log.log(level, "Telegram %s: %s", state, detail)
            self._reported = state, detail
            await self._port.report(state, detail)


def _diagnosis(error: ApiError) -> tuple[str, str]:
    if error.code in (401, 404):
        return "unauthorized", "The bot token is wrong. Check TELEGRAM_BOT_TOKEN with @BotFather."
    if error.code == 409 and "webhook" in str(error).lower():
        return "conflict", "This bot has a webhook, so it cannot poll. Call deleteWebhook."
    if error.code == 409:
        return "conflict", "Another program is polling with this bot's token. Stop one of the two."
    return "unreachable", f"{error}. The door keeps trying, and Telegram keeps updates for a day."


async def _identify(api: BotApi) -> Party:
    try:
        return msgspec.convert(await api.call("getMe"), Party)
    except msgspec.ValidationError:
        raise ApiError(0, "The answer to getMe is not a bot") from None


def _checked_allow(allow: object) -> frozenset[int] | None:
    if allow in ("everyone", ["everyone"]):
        return None
    listed = isinstance(allow, list | tuple | set | frozenset)
    if listed and isinstance(allow, Collection) and {type(item) for item in allow} == {int}:
        return frozenset(allow)
    raise Invalid(
        "Telegram's `allow` must say who may reach the agent: a list of numeric user or chat ids, "
        f'such as [12345], or "everyone". It is {"missing" if allow is None else repr(allow)[:60]}.'
    )


def _checked_url(url: object) -> str:
    with suppress(httpx.InvalidURL):
        if isinstance(url, str) and re.fullmatch(r"https?://[^\s?#]+", url):
            parsed = httpx.URL(url)
            if parsed.host and (parsed.port or 0) < 2**16:
                return url.rstrip("/")
    # The value is not shown, since people paste the URL with the token in it.
    raise Invalid("Telegram's `api_url` must be an http(s) URL, such as http://127.0.0.1:8081.")


def _checked_token(token: object) -> str:
    if token is None or token == "":
        raise Invalid("The Telegram door needs the token from @BotFather in TELEGRAM_BOT_TOKEN.")
    if not isinstance(token, str) or not re.fullmatch(r"[\w:-]+", token.strip(), re.ASCII):
        raise Invalid("TELEGRAM_BOT_TOKEN is not a bot token, which looks like 123456:ABC-def.")
    return token.strip()
