"""discord.py, as far as the door uses it: its REST client's rate limits, and its gateway.

The library has one address for the whole process, and turns each event into objects, failing the
connection on one that it cannot parse. This file alone reaches inside it to change both.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import aiohttp
import discord
from discord.http import HTTPClient, Route
from yarl import URL

from turnlane import RetryLater, Undeliverable

EVENTS = (
    "READY",
    "GUILD_CREATE",
    "CHANNEL_CREATE",
    "THREAD_CREATE",
    "THREAD_UPDATE",
    "THREAD_LIST_SYNC",
    "MESSAGE_CREATE",
    "MESSAGE_UPDATE",
    "MESSAGE_DELETE",
    "MESSAGE_DELETE_BULK",
    "INTERACTION_CREATE",
)
#: A longer wait is left to the outbox, so that it outlasts a restart.
LONGEST_WAIT_S = 30.0
RESUME_AFTER_S = (1, 2, 4, 8, 16)


class Rest(HTTPClient):
    def __init__(self, url: str) -> None:
        super().__init__(asyncio.get_running_loop(), max_ratelimit_timeout=LONGEST_WAIT_S)
        self._url, self.gateway = url, ""

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._url + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)

    async def ws_connect(self, url: str, **options: Any) -> Any:
        if (
            asked := URL(url)
        ).origin() == discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY.origin():
            url = str(URL(self.gateway).with_query(asked.query))
        else:  # the library gives a session up if the first try to resume it fails
            for seconds in RESUME_AFTER_S:
                with suppress(OSError, aiohttp.ClientError):
                    return await super().ws_connect(url, **options)
                await asyncio.sleep(seconds)
        return await super().ws_connect(url, **options)


@contextmanager
def refusals() -> Iterator[None]:
    """The library's errors, in the chat layer's terms."""
    try:
        yield
    except discord.RateLimited as wait:
        raise RetryLater(wait.retry_after, "Discord's rate limit was reached") from None
    except discord.HTTPException as error:
        if error.status == 429:
            seconds = float(error.response.headers.get("Retry-After", LONGEST_WAIT_S))
            raise RetryLater(seconds, "Discord's rate limit was reached") from None
        if error.status in (400, 403, 404, 413):
            raise Undeliverable(f"Discord refused it: {error}") from None
        raise


class SessionLost(Exception):
    """The session cannot be resumed. The door decides when another may begin."""


class Session(discord.Client):
    """One gateway session. `take(event, data)` is called for each event in order, and at once."""

    def __init__(self, rest: Rest, take: Callable[[str, Any], None]) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        intents = discord.Intents(guilds=True, messages=True, message_content=True)
        super().__init__(intents=intents)
        self.http = rest
        self._connection.parsers.clear()
        self._connection.parsers.update({event: partial(take, event) for event in EVENTS})
        # The library keeps a socket only once it has identified, and would leave any other open.
        self._connection._update_references = partial(setattr, self, "ws")  # type: ignore[method-assign]

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:
            raise SessionLost

    async def close(self) -> None:
        """The REST client outlasts the session, so that replies still go out."""
        if self.ws:
            await self.ws.close(code=1000)
