"""What the inbox asks of a connected server: to render a batch, and to publish a reply."""

import asyncio

import msgspec

from turnlane.core import content
from turnlane.core.errors import Undeliverable
from turnlane.core.machine.effects import Render
from turnlane.core.records import NULL, Notice
from turnlane.doors.mcpl.content import read_content, write_content
from turnlane.doors.mcpl.fields import Fields
from turnlane.doors.mcpl.rpc import INTERNAL_ERROR, METHOD_NOT_FOUND, TRY_AGAIN, Json, RpcError
from turnlane.doors.mcpl.session import ANSWER_S, Session
from turnlane.runtime.outgoing import Outgoing

#: Servers answer a passing fault and a lasting one alike, so those errors get this many tries.
PUBLISH_TRIES = 8


async def render(session: Session, request: Render) -> content.Content:
    """The checked result. Raises `RpcError`, `Disconnected`, `Invalid` or `TooLarge`."""
    assert request.origin
    params = {
        "featureSet": request.origin.feature_set,
        "key": request.key,
        "eventId": request.event,
        "notices": [_notice(notice) for notice in request.notices],
        "dropped": request.dropped,
    }
    if request.origin.channel is not None:
        params["channelId"] = request.origin.channel
    session.renders += 1
    try:
        result = Fields(await session.peer.request("push/render", params), "result")
    finally:
        session.renders -= 1
    timestamp = result.optional_name("timestamp")
    return content.checked(*read_content(result), {"timestamp": timestamp} if timestamp else None)


def _notice(notice: Notice) -> Json:
    data = {} if notice.data == NULL else {"data": msgspec.json.decode(notice.data)}
    return {"eventId": notice.id, "timestamp": notice.timestamp} | data


async def publish(session: Session, outgoing: Outgoing, channel: str, *, legacy: bool) -> None:
    """Raises `Undeliverable` if the server refuses it, and anything else to be tried again."""
    options = outgoing.question.options if outgoing.question else None
    text = "\n".join([outgoing.text, *(f"- {option}" for option in options or ())])
    blocks = await write_content(text, outgoing.attachments)
    params = {"conversationId": outgoing.conversation, "channelId": channel, "content": blocks}
    try:
        async with asyncio.timeout(ANSWER_S):
            result = await session.peer.request("channels/publish", params)
    except RpcError as error:
        if legacy and error.code == METHOD_NOT_FOUND:
            await session.peer.notify("channels/publish", params)
            return
        tries = (outgoing.progress or 0) + 1
        why = f"The server answered channels/publish with {error.code}."
        if error.code not in (TRY_AGAIN, INTERNAL_ERROR) or tries >= PUBLISH_TRIES:
            raise Undeliverable(why) from None
        await outgoing.save(tries)
        raise ConnectionError(why) from None
    if isinstance(result, dict) and result.get("delivered") is False:
        raise Undeliverable("The server said that it did not deliver it.")
