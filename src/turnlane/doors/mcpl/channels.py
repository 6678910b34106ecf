"""A server's channels: registering them, and opening and closing them."""

import asyncio
import contextlib

import msgspec
from msgspec import Raw

from turnlane.core import limits
from turnlane.core.errors import Invalid, TooLarge, TurnlaneError
from turnlane.core.records import Channel
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.fields import Fields, Malformed, echoed
from turnlane.doors.mcpl.refusals import as_rpc_errors, not_granted
from turnlane.doors.mcpl.rpc import Json, Peer, RpcError

DESCRIPTOR_BYTES = 8 * limits.KIB
AT_ONCE = 5000
DIRECTIONS = ("inbound", "outbound", "bidirectional")


def descriptor(channel: Channel) -> Json:
    return msgspec.json.decode(channel.descriptor, type=Json)


class Channels:
    """The channel methods of one connection."""

    def __init__(self, binding: Binding, timeout_s: float) -> None:
        self._binding, self._timeout_s = binding, timeout_s
        #: What this connection has been asked to open. A server forgets that when it restarts.
        self._asked: set[str] = set()
        #: Those of them that it would not open. It may, once it has registered them again.
        self._refused: set[str] = set()
        self._changed = asyncio.Event()

    async def register(self, params: Json) -> Json:
        return await self._change(Fields(params).required("channels", list), [])

    async def changed(self, params: Json) -> Json:
        fields = Fields(params)
        listed = [
            *(fields.optional("added", list) or ()),
            *(fields.optional("updated", list) or ()),
        ]
        return await self._change(listed, fields.strings("removed"))

    async def list_all(self, params: Json) -> Json:
        with as_rpc_errors():
            if "channels.register" not in (await self._binding.stored()).paths:
                raise not_granted("channels.register")
            return {"channels": [descriptor(channel) for channel in await self._binding.channels()]}

    async def _change(self, listed: list[object], removed: list[str]) -> Json:
        if len(listed) + len(removed) > AT_ONCE:
            raise Malformed("channels", f"must hold at most {AT_ONCE:,} items")
        read = [_read_descriptor(item) for item in listed]
        added = dict(item for item in read if not isinstance(item, Malformed))
        with as_rpc_errors():
            taken = await self._binding.register(added, removed)
        self._asked.difference_update(removed, self._refused.intersection(added))
        self._refused &= self._asked
        self._changed.set()
        results: list[Json] = []
        for item, outcome in zip(listed, read, strict=True):
            result: Json = {"id": echoed(item, "id"), "accepted": False}
            if isinstance(outcome, Malformed):
                result["reason"] = str(outcome)
            elif taken[outcome[0]]:
                result["accepted"] = True
            else:
                result["reason"] = "This source has too many channels."
            results.append(result)
        return {"results": results}

    def reconsider(self) -> None:
        """The grant has changed, so there may be channels to open."""
        self._changed.set()

    async def keep_open(self, peer: Peer) -> None:
        """Ask for each channel that is open in the store, or that wants to start open."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            with contextlib.suppress(TurnlaneError):
                if "channels.lifecycle" in (await self._binding.stored()).paths:
                    await self._open_wanted(peer)

    async def _open_wanted(self, peer: Peer) -> None:
        for channel in await self._binding.channels():
            if _is_wanted(channel) and channel.id not in self._asked:
                with contextlib.suppress(RpcError, TimeoutError):
                    await self.open(peer, channel)

    async def open(self, peer: Peer, channel: Channel) -> None:
        """Raises `RpcError`, `TimeoutError` or `Disconnected`.

        A server that opens another channel has refused, and is asked to close that one again.
        """
        stray: Channel | None = None

        async def record(result: object) -> None:
            nonlocal stray
            if (opened := _opened(result)) and opened != channel.id:
                stray = await self._binding.channel(opened)
                raise RpcError(0, "The server did not open it: it answered with another channel.")
            await self._binding.set_channel(channel.id, open=True)

        self._asked.add(channel.id)
        self._refused.discard(channel.id)
        described = descriptor(channel)
        params = {"channelId": channel.id, "type": described["type"]}
        params["address"] = described.get("address", {})
        try:
            async with asyncio.timeout(self._timeout_s):
                await peer.request("channels/open", params, first=record)
        except RpcError:
            self._refused.add(channel.id)
            if stray and not _is_wanted(stray):
                with contextlib.suppress(RpcError, TimeoutError):
                    await self.close(peer, stray)
            raise

    async def close(self, peer: Peer, channel: Channel) -> None:
        """Raises as `open` does."""

        async def record(result: object) -> None:
            if not (isinstance(result, dict) and result.get("closed") is False):
                await self._binding.set_channel(channel.id, open=False)
            elif channel.open:
                raise RpcError(0, "The server did not close it.")

        async with asyncio.timeout(self._timeout_s):
            await peer.request("channels/close", {"channelId": channel.id}, first=record)


def _is_wanted(channel: Channel) -> bool:
    if channel.open is None:
        return descriptor(channel).get("initiallyOpen") is True
    return channel.open


def _opened(result: object) -> str | None:
    """The id in an answer to `channels/open`. Not every server gives one."""
    return echoed(result.get("channel"), "id") if isinstance(result, dict) else None


def _read_descriptor(item: object) -> tuple[str, Raw] | Malformed:
    try:
        fields = Fields(item, "channel")
        id, _ = fields.name("id"), fields.name("type")
        fields.optional_name("label")
        if fields.optional("direction", str) not in (*DIRECTIONS, None):
            raise fields.wrong("direction", f"must be one of {', '.join(DIRECTIONS)}")
        return id, Raw(limits.check_json("descriptor", item, DESCRIPTOR_BYTES, limits.META_DEPTH))
    except Malformed as error:
        return error
    except (Invalid, TooLarge):
        return Malformed("channel", f"must be JSON of at most {DESCRIPTOR_BYTES} bytes")
