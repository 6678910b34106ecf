"""Turns each push and incoming message into one command, and its outcome into MCPL's answer."""

import asyncio
import logging
from collections.abc import Awaitable

import msgspec

from turnlane.core import content, limits
from turnlane.core.delivery.addresses import NO_CHANNEL
from turnlane.core.errors import Invalid, QueueFull, TooLarge
from turnlane.core.events.push import Push
from turnlane.core.machine.command import GLOBAL
from turnlane.core.records import MAIN
from turnlane.core.types import Receipt
from turnlane.doors.mcpl import discord_mcpl, places
from turnlane.doors.mcpl.binding import Binding
from turnlane.doors.mcpl.fields import Fields, Malformed, echoed
from turnlane.doors.mcpl.frames import Occurrence, read_message, read_push, refusal_reason
from turnlane.doors.mcpl.health import Health
from turnlane.doors.mcpl.places import Place
from turnlane.doors.mcpl.refusals import CODES, as_rpc_errors, not_granted
from turnlane.doors.mcpl.routing import Route, Router
from turnlane.doors.mcpl.rpc import INTERNAL_ERROR, Json, RpcError

log = logging.getLogger("turnlane.mcpl")

MESSAGES = 1000
#: Each of `origin`, `metadata` and `tags`, so that together they fit in an event's meta.
LABEL_BYTES = 24 * limits.KIB


class Intake:
    """Each handler submits its commands before it returns, so they are decided in frame order."""

    def __init__(self, binding: Binding, router: Router, health: Health, *, legacy: bool) -> None:
        self._binding, self._router, self._health = binding, router, health
        self._legacy = legacy

    async def push(self, params: Json) -> Awaitable[Json]:
        occurrence = read_push(params)
        with as_rpc_errors():
            place = await places.of_push(self._binding, occurrence, legacy=self._legacy)
            if self._legacy:
                occurrence = discord_mcpl.mended(occurrence, place)
            command = self._command(occurrence, place)
            return self._answer(command, self._binding.port.submit(command))

    async def incoming(self, params: Json) -> Awaitable[Json]:
        messages = Fields(params).required("messages", list)
        if len(messages) > MESSAGES:
            raise Malformed("messages", f"must hold at most {MESSAGES:,} items")
        commands = [self._message(message) for message in messages]
        submit = self._binding.port.submit
        with as_rpc_errors():
            answers = [
                self._answer_message(c, submit(c)) if isinstance(c, Push) else self._refuse(c)
                for c in commands
            ]
        return _results(messages, asyncio.gather(*answers, return_exceptions=True))

    def _message(self, message: object) -> Push | str:
        """Its command, or the reason why it is refused."""
        try:
            occurrence = read_message(message)
            return self._command(occurrence, places.of_message(occurrence))
        except Malformed as error:
            return refusal_reason(error)
        except RpcError as error:
            return str(error)

    async def _refuse(self, reason: str) -> Json:
        self._health.trouble("had a message refused")
        return {"accepted": False, "reason": reason}

    async def _answer_message(self, command: Push, outcome: Awaitable[Receipt]) -> Json:
        try:
            return await self._answer(command, outcome)
        except RpcError as error:
            if error.code == CODES["channel_unknown"]:
                return await self._refuse(str(error))
            if error.code == CODES["channel_forbidden"]:
                raise not_granted("channels.incoming") from None
            raise

    async def _answer(self, command: Push, outcome: Awaitable[Receipt]) -> Json:
        try:
            with as_rpc_errors():
                receipt = await outcome
        except QueueFull:
            self._health.trouble("had an event refused because its queue was full")
            return {"accepted": False, "reason": QueueFull.code}
        return {"accepted": True} | ({"coalesce": _coalesced(receipt)} if command.key else {})

    def _command(self, occurrence: Occurrence, place: Place) -> Push:
        coalesce, channel = occurrence.coalesce, place.channel
        checked = _checked(occurrence)
        route = self._route(occurrence, place)
        nowhere = NO_CHANNEL if place.is_unknown else None
        return Push(
            (route and route.conversation) or GLOBAL,
            route.lane if route else MAIN,
            self._binding.source,
            occurrence.id,
            checked,
            key=coalesce.key,
            initial=coalesce.initial,
            retract=coalesce.retract,
            deferred=coalesce.deferred,
            data=msgspec.Raw(msgspec.json.encode(coalesce.data)),
            wake=bool(route and route.wake),
            sender=occurrence.sender,
            address=self._binding.address(channel) if channel else nowhere,
            origin=self._binding.origin(occurrence.feature_set, occurrence.channel),
            channel=channel,
            labels=occurrence.labels,
            dropped=route is None,
        )

    def _route(self, occurrence: Occurrence, place: Place) -> Route | None:
        try:
            return self._router.pick(occurrence, place)
        except Exception as error:
            log.exception("The `route` function of %r failed.", self._binding.source)
            self._health.trouble(f"its `route` function raised {type(error).__name__}")
            raise RpcError(INTERNAL_ERROR, "The host could not route it.") from None


def _checked(occurrence: Occurrence) -> content.Content:
    field = "payload.content" if occurrence.feature_set else "content"
    try:
        checked = content.checked(*occurrence.content, occurrence.identity)
        for field, value in occurrence.labels.items():
            limits.check_json(field, value, LABEL_BYTES, limits.META_DEPTH - 1)
    except (Invalid, TooLarge) as error:
        raise Malformed(field, f"is refused: {str(error).rstrip('.')}") from None
    return checked


def _coalesced(receipt: Receipt) -> Json:
    return {"outcome": receipt.outcome} | ({"priorEventId": receipt.prior} if receipt.prior else {})


async def _results(messages: list[object], answers: Awaitable[list[Json | BaseException]]) -> Json:
    """A failed commit fails the whole request, since the retry of the rest is harmless."""
    results = []
    for message, answer in zip(messages, await answers, strict=True):
        if isinstance(answer, BaseException):
            raise answer
        results.append({"messageId": echoed(message, "messageId")} | answer)
    return {"results": results}
