"""Slack as a platform of the chat layer, over Socket Mode."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

import aiohttp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from yarl import URL

from turnlane import Policy, RetryLater, TurnlaneError
from turnlane.doors.chat import Arrival, ChatDoor, Disconnected, File, Formatted, Part
from turnlane.doors.slack import sending
from turnlane.doors.slack.api import SDK_LOG, Refused, WebApi, WrongToken
from turnlane.doors.slack.events import Events, Json, order_of, ts_of

API_URL = "https://slack.com/api"
CALL_S = 30
#: Slack gives about 50 pages of history a minute.
HISTORY_EVERY_S, UNPACED = 1.5, 20
WORKING = "eyes"

_SHARED = (
    "The app has a second connection. If another program has it, that takes half the messages."
)
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


class _Socket(SocketModeClient):
    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        """The SDK would try for ever, and say nothing of why it fails. The door connects again."""
        self.stale = True


class Slack(ChatDoor):
    """A Slack app, for `Inbox(..., doors=[Slack(allow=["U012AB3CD"])])`.

    `allow` is the member and channel ids that reach the agent, or "everyone". The tokens default to
    SLACK_BOT_TOKEN and SLACK_APP_TOKEN. Raises `Invalid` for a bad value.
    """

    title, id_pattern, command_prefix = "Slack", r"[UWCGDB][A-Z0-9]+", "!"
    #: A section, which a question's text is, takes no more.
    message_units = 3000
    buttons, label_characters = 100, 75

    def __init__(
        self,
        allow: Collection[str] | Literal["everyone"] | None = None,
        *,
        api_url: str | None = None,
        policy: Policy | str | dict[str, Any] = "unattended",
        token: str | None = None,
        app_token: str | None = None,
        name: str = "slack",
    ) -> None:
        super().__init__(name, allow, policy)
        url = self.url(api_url, API_URL)
        self._url = url if URL(url).path != "/" else f"{url}/api"
        self._token = self.token(token, "SLACK_BOT_TOKEN", "xoxb-123-abc")
        self._app_token = self.token(app_token, "SLACK_APP_TOKEN", "xapp-1-abc")

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        #: For each destination where the agent works, the message that has the reaction.
        self._marked: dict[str, str] = {}
        self._in_order = asyncio.Lock()
        timeout = aiohttp.ClientTimeout(CALL_S)
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
            self._api = WebApi(self._url, self._token, session)
            yield

    async def listen(self) -> None:
        bot = await self._start("SLACK_BOT_TOKEN", "auth.test")
        opened = await self._start("SLACK_APP_TOKEN", "apps.connections.open", self._app_token)
        self._events, self._name = Events(self._api, bot["user_id"], self.fault), bot.get("user")
        socket = _Socket(self._app_token, SDK_LOG, self._api.sdk)
        socket.wss_uri = opened["url"]
        socket.message_listeners.append(self._on_envelope)
        try:
            async with asyncio.timeout(CALL_S):
                await socket.connect()  # type: ignore[no-untyped-call]
            while await socket.is_connected():
                await asyncio.sleep(0.25)
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    async def _start(self, variable: str, method: str, app_token: str | None = None) -> Any:
        try:
            return await self._api.call(method, **({"app_token": app_token} if app_token else {}))
        except (WrongToken, Refused) as error:
            detail = f"{variable} is wrong ({error}). Copy it from the app's settings."
            raise Disconnected("unauthorized", detail) from None
        except RetryLater as wait:
            raise Disconnected("unreachable", f"{wait}.", wait.seconds) from None

    async def _on_envelope(self, socket: Any, envelope: Json, raw: str | None) -> None:
        """The SDK gives each its own task. They are taken in order, and acknowledged if stored."""
        with suppress(TurnlaneError):  # with no acknowledgement, Slack sends it again
            async with self._in_order:
                stored = await self._take(envelope)
            if stored:
                await stored
            if id := envelope.get("envelope_id"):
                await socket.send_socket_mode_response({"envelope_id": id})

    async def _take(self, envelope: Json) -> "asyncio.Future[None] | None":
        try:
            arrival = None
            match envelope["type"], envelope.get("payload", {}):
                case "hello", _:
                    self.connected(f"@{self._name}", now=int(time.time() * 10**6))
                    if envelope.get("num_connections", 1) > 1:
                        self.fault(_SHARED)
                case "events_api", payload:
                    arrival = await self._events.arrival(payload["event"])
                case "interactive", {"type": "block_actions"} as payload:
                    arrival = await self._events.press(payload)
            return self.receive(arrival) if arrival else None
        except _MISSHAPEN as error:
            self.fault(f"Skipped an event that cannot be parsed ({type(error).__name__}).")
            return None

    async def missed(self, destination: str, after: int) -> list[Arrival]:
        channel, arrivals = destination.partition(":")[0], []
        async for message in self._api.messages(destination, ts_of(after)):
            try:
                if order_of(message["ts"]) > after:
                    arrivals.append(await self._events.written(channel, message))
            except _MISSHAPEN as error:
                self.fault(f"Skipped a message that cannot be parsed ({type(error).__name__}).")
        # A reply that was also sent to the channel belongs to its thread.
        own = [one for one in arrivals if one and one.destination == destination]
        return sorted(own, key=lambda one: one.order)

    async def active(self, after: int) -> list[str]:
        """Each channel's newest messages show whether it, or a thread under them, has any."""
        kinds, found = "im,mpim,private_channel,public_channel", []
        joined = self._api.pages(
            "users.conversations", "channels", types=kinds, exclude_archived=True
        )
        for number, channel in enumerate([each["id"] async for each in joined]):
            await asyncio.sleep(HISTORY_EVERY_S * (number >= UNPACED))
            for message in await self._newest(channel):
                if order_of(message["ts"]) > after:
                    found.append(channel)
                if order_of(message.get("latest_reply", "0")) > after:
                    found.append(f"{channel}:{message['ts']}")
        return [*dict.fromkeys(found)]

    async def _newest(self, channel: str) -> Any:
        try:
            page = await self._api.patiently("conversations.history", channel=channel, limit=100)
        except Refused:
            return []
        return page["messages"]

    def format(self, text: str, is_markdown: bool, destination: str) -> list[Formatted]:
        formatted = Formatted.from_markdown(text) if is_markdown else Formatted(text)
        return formatted.split(self.message_units)

    async def send(self, part: Part) -> None:
        try:
            await sending.send(self._api, part)
        except Refused as refusal:
            if refusal.code == "missing_scope":
                self.fault(str(refusal))
            raise

    async def download(self, file: File) -> bytes:
        return await self._api.download(file.source, self.download_bytes)

    async def show_working(self, destination: str, is_working: bool) -> None:
        """A bot cannot show typing, so it reacts to the newest message for as long as it works."""
        channel = destination.partition(":")[0]
        if is_working and destination in self._marked:
            return
        ts = (
            await self._newest_message(destination)
            if is_working
            else self._marked.pop(destination, None)
        )
        if ts:
            if is_working:
                self._marked[destination] = ts
            method = "reactions.add" if is_working else "reactions.remove"
            try:
                call = self._api.call if is_working else self._api.patiently
                await call(method, channel=channel, timestamp=ts, name=WORKING)
            except Refused as refusal:
                if refusal.code == "missing_scope":
                    self.fault(f"The bot cannot show that it works. {refusal}")

    async def _newest_message(self, destination: str) -> str | None:
        """It comes from the store, so that after a restart the same reaction is taken away."""
        conversation = f"{self.name}:{destination}"
        queued = [m for lane in (await self.port.lanes(conversation)).values() for m in lane.queue]
        read = (await self.port.inbox.transcript(conversation, before="end", limit=20)).items
        metas = [m.meta for m in queued if m.kind == "message"]
        metas += [item.meta for item in read[::-1] if item.kind == "message"]
        return next((meta["ts"] for meta in metas if "ts" in meta), None)

    async def pressed(self, press: Arrival, outcome: str, is_open: bool) -> None:
        message, channel = press.raw["message"], press.raw["channel"]["id"]
        if is_open:
            where = {"channel": channel, "thread_ts": message.get("thread_ts")}
            await self._api.call("chat.postEphemeral", user=press.speaker, text=outcome, **where)
        else:
            blocks = [*message["blocks"][:1], sending.section(outcome)]
            text = message.get("text")
            await self._api.call(
                "chat.update", channel=channel, ts=message["ts"], text=text, blocks=blocks
            )
