"""Discord as a platform of the chat layer."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

import discord
from discord.http import Route
from yarl import URL

from turnlane import Policy
from turnlane.doors.chat import Arrival, ChatDoor, Disconnected, File, Formatted, Part
from turnlane.doors.discord import sending
from turnlane.doors.discord.events import Events, Json
from turnlane.doors.discord.library import Rest, Session, SessionLost, refusals

API_URL = "https://discord.com/api/v10"
#: Discord resets the token of a bot that begins 1,000 sessions in a day. These allow 730.
IDENTIFY_EVERY_S, IDENTIFY_BURST, IDENTIFIES_KEPT = 120, 10, 50
#: How long a new session waits for its servers: before a message is read, and in its sweep.
GUILDS_S, LATE_GUILDS_S = 5, 120
TRANSFER_S = 120

_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)
_WRONG_TOKEN = "DISCORD_BOT_TOKEN is wrong. Reset it on the Bot page of the developer portal."
_NO_INTENT = "Turn on the Message Content intent, on the Bot page of the developer portal."


class Discord(ChatDoor):
    """A Discord bot, for `Inbox(..., doors=[Discord(allow=[80351110224678912])])`.

    `allow` is the user, channel and server ids that reach the agent, or "everyone". `token`
    defaults to DISCORD_BOT_TOKEN. Raises `Invalid` for a bad value.
    """

    title, id_pattern = "Discord", r"[0-9]+"
    message_units, working_s = sending.MESSAGE_UNITS, 8.0
    buttons, label_characters = 25, 80

    def __init__(
        self,
        allow: Collection[int | str] | Literal["everyone"] | None = None,
        *,
        api_url: str | None = None,
        policy: Policy | str | dict[str, Any] = "unattended",
        token: str | None = None,
        name: str = "discord",
    ) -> None:
        super().__init__(name, allow, policy)
        url = self.url(api_url, API_URL)
        self._url = url if URL(url).path != "/" else f"{url}/api/v10"
        self._token = self.token(token, "DISCORD_BOT_TOKEN", "MTk4.Cl2FMQ.Zn-Cjm")

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._rest, self._events = Rest(self._url), Events("")
        self._bot: Any = None
        self._guilds, self._has_guilds = set[str](), asyncio.Event()
        try:
            yield
        finally:
            await self._rest.close()

    async def listen(self) -> None:
        try:
            if self._bot is None:
                await self._rest.close()  # each try to sign in opens its own connections
                self._rest = Rest(self._url)
                self._bot = await self._rest.static_login(self._token)
                self._events = Events(self._bot["id"])
            await self._take_an_identify()
            async with Session(self._rest, self._take) as session:
                await session.connect(reconnect=False)
        except SessionLost:
            return
        except (discord.LoginFailure, discord.ConnectionClosed, discord.HTTPException) as error:
            code = getattr(error, "status", getattr(error, "code", 401))
            if code in (401, 4004):
                raise Disconnected("unauthorized", _WRONG_TOKEN, 60) from None
            if code == 4014:
                raise Disconnected("unauthorized", _NO_INTENT, 60) from None
            raise

    async def _take_an_identify(self) -> None:
        """Our own count is stored before each session. Discord's outlasts even a lost store."""
        gateway = await self._rest.request(Route("GET", "/gateway/bot"))
        self._rest.gateway, limit, now = gateway["url"], gateway["session_start_limit"], time.time()
        most = IDENTIFY_BURST * IDENTIFY_EVERY_S
        owed = min(max((await self.port.recall("identifies") or 0) - now, 0), most)
        wait = owed + IDENTIFY_EVERY_S - most
        if limit["remaining"] <= IDENTIFIES_KEPT:
            wait = limit["reset_after"] / 1000
        if wait > 0:
            detail = f"The bot has connected too often, and waits {wait:.0f} s to keep its token."
            raise Disconnected("waiting", detail, wait)
        await self.port.remember("identifies", now + owed + IDENTIFY_EVERY_S)

    def _take(self, event: str, data: Json) -> None:
        """If too much waits, the error ends the session, and the next one catches up."""
        try:
            if event == "READY":
                self._guilds = {guild["id"] for guild in data["guilds"]}
                self._has_guilds.clear()
                now = discord.utils.time_snowflake(discord.utils.utcnow())
                self.connected(f"@{self._bot['username']}", now=now)
            elif event.startswith(("MESSAGE", "INTERACTION")):
                for arrival in self._events.arrivals(event, data):
                    self.receive(arrival)
            else:
                self._guilds.discard(data.get("id", ""))
                self._events.learn(event, data)
        except _MISSHAPEN as error:
            self._skip(event, error)
        if not self._guilds:
            self._has_guilds.set()

    def _skip(self, what: str, error: Exception) -> None:
        self.fault(f"Skipped a {what} that cannot be parsed ({type(error).__name__}).")

    async def _know_the_channels(self) -> None:
        with suppress(TimeoutError):  # a server that has an outage never comes
            await asyncio.wait_for(self._has_guilds.wait(), GUILDS_S)
        self._has_guilds.set()

    async def active(self, after: int) -> list[str]:
        with suppress(TimeoutError):
            async with asyncio.timeout(LATE_GUILDS_S):
                while self._guilds:
                    await asyncio.sleep(0.1)
        channels = self._events.channels.items()
        return [id for id, channel in channels if int(channel["last_message_id"] or 0) > after]

    async def missed(self, destination: str, after: int) -> list[Arrival]:
        """It reads on past a page that has only the bot's own messages."""
        await self._know_the_channels()
        arrivals: list[Arrival] = []
        with refusals():
            while not arrivals and (
                page := await self._rest.logs_from(destination, 100, after=after)
            ):
                if destination not in self._events.channels:  # a fetched message names no server
                    with suppress(discord.NotFound):
                        self._events.learn("", {**await self._rest.get_channel(destination)})
                for message in sorted(page, key=lambda message: int(message["id"])):
                    after = int(message["id"])
                    try:
                        arrivals += self._events.written({**message})
                    except _MISSHAPEN as error:
                        self._skip("message", error)
        return arrivals

    def format(self, text: str, is_markdown: bool, destination: str) -> list[Formatted]:
        return sending.messages(text, is_markdown)

    async def send(self, part: Part) -> None:
        if self._bot is None:
            raise ConnectionError("The bot has not signed in to Discord.")
        in_group = bool(self._events.channels.get(part.destination, {}).get("guild_id"))
        with refusals():
            await sending.send(self._rest, part, in_group)

    async def download(self, file: File) -> bytes:
        with refusals():
            return await asyncio.wait_for(self._rest.get_from_cdn(file.source), TRANSFER_S)

    async def show_working(self, destination: str, is_working: bool) -> None:
        if is_working:
            with refusals():
                await self._rest.send_typing(destination)

    async def pressed(self, press: Arrival, outcome: str, is_open: bool) -> None:
        """An open question gets a note that only they see. A closed one loses its buttons."""
        note = {"type": 4, "data": {"content": outcome, "flags": 64}}
        done = {"type": 2, "style": 2, "label": outcome[:80], "custom_id": "-", "disabled": True}
        closed = {"type": 7, "data": {"components": [{"type": 1, "components": [done]}]}}
        path, ids = "/interactions/{webhook_id}/{webhook_token}/callback", press.raw
        route = Route("POST", path, webhook_id=ids["id"], webhook_token=ids["token"])
        await self._rest.request(route, json=note if is_open else closed)
