"""Calls to Slack's Web API, with its refusals in the chat layer's terms."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from turnlane import RetryLater, Undeliverable

#: At DEBUG the SDK logs people's words, and the address of its socket, which is a credential.
SDK_LOG = logging.Logger("turnlane.slack.sdk", logging.CRITICAL)
TRANSFER_S = 120

_WRONG_TOKEN = {
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
}
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}


class WrongToken(Exception):
    """What waits to be sent is kept until the token is put right."""


class Refused(Undeliverable):
    def __init__(self, code: str, needed: object) -> None:
        advice = f": add the scope {needed}, and install the app again" if needed else ""
        super().__init__(f"Slack refused it with {code}{advice}.")
        self.code = code


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        answer = error.response
        status = getattr(answer, "status_code", None) or answer.status
        data = answer.data if isinstance(getattr(answer, "data", None), dict) else {}
        code = str(data.get("error", f"HTTP {status}"))
        if status == 429 or code in ("ratelimited", "rate_limited"):
            wait = next((v for k, v in answer.headers.items() if k.lower() == "retry-after"), 1)
            raise RetryLater(float(wait), "Slack's rate limit was reached") from None
        if code in _WRONG_TOKEN:
            raise WrongToken(code) from None
        if status >= 500 or code in _PASSING or not data:
            raise ConnectionError(f"Slack answered with {code}") from None
        raise Refused(code, data.get("needed")) from None


class WebApi:
    def __init__(self, url: str, token: str, session: aiohttp.ClientSession) -> None:
        self._url, self._token, self._session = URL(url), token, session
        # The SDK's own retry would post again after a lost answer.
        self.sdk = AsyncWebClient(
            token, f"{url}/", session=session, logger=SDK_LOG, retry_handlers=[]
        )

    async def call(self, method: str, **fields: Any) -> Any:
        with refusals():
            return (await getattr(self.sdk, method.replace(".", "_"))(**fields)).data

    async def patiently(self, method: str, **fields: Any) -> Any:
        """Waits out the rate limit, for a call whose caller would otherwise lose its place."""
        while True:
            try:
                return await self.call(method, **fields)
            except RetryLater as wait:
                await asyncio.sleep(max(wait.seconds, 0.1))

    async def pages(self, method: str, key: str, **fields: Any) -> AsyncIterator[dict[str, Any]]:
        cursor = None
        while True:
            page = await self.patiently(method, cursor=cursor, limit=200, **fields)
            for item in page[key]:
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    def messages(self, destination: str, oldest: str | None) -> AsyncIterator[dict[str, Any]]:
        """A channel's come newest first. A thread's come oldest first, after its opening."""
        channel, _, thread = destination.partition(":")
        fields = {"channel": channel, "oldest": oldest, "include_all_metadata": True}
        if thread:
            return self.pages("conversations.replies", "messages", ts=thread, **fields)
        return self.pages("conversations.history", "messages", **fields)

    async def download(self, address: str, most: int) -> bytes:
        """The token goes only to Slack: a file that is shared from elsewhere has any address."""
        if "/" not in address:  # a file from another workspace comes as its id alone
            address = (await self.call("files.info", file=address))["file"]["url_private"]
        url = URL(address)
        is_slacks = url.scheme == "https" and (url.host or "").endswith(f".{self._url.host}")
        if not (is_slacks or (url.absolute and url.origin() == self._url.origin())):
            raise Undeliverable("The file is not kept at Slack.")
        headers = {"Authorization": f"Bearer {self._token}"}
        timeout, data = aiohttp.ClientTimeout(TRANSFER_S), bytearray()
        async with self._session.get(
            url, headers=headers, timeout=timeout, allow_redirects=False
        ) as answer:
            if answer.status == 429 or answer.status >= 500:
                raise ConnectionError(f"Slack answered with HTTP {answer.status}")
            if answer.status != 200:  # without the scope, it leads to a page for signing in
                raise Undeliverable(f"HTTP {answer.status}. Has the app the scope files:read?")
            async for chunk in answer.content.iter_any():
                data += chunk
                if len(data) > most:
                    raise Undeliverable("The file is too big.")
        return bytes(data)
