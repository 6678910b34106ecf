"""Keeps a caller within the actions, conversations and lanes that their `Access` gives."""

from collections.abc import Collection
from typing import Any

from turnlane.core.errors import Forbidden, NotFound
from turnlane.core.jobs.ids import is_job
from turnlane.core.reads.belonging import Thing
from turnlane.core.records import MAIN
from turnlane.core.types import Access
from turnlane.doors.http.call import Call, is_unconfined, must_allow
from turnlane.doors.http.routes import Operation

_WATCHING = ["status", "transcript", "updates"]
#: The routes that are allowed under other names than their own. The web protocols also check each
#: change that a request asks for.
_ACTIONS = {
    "summaries": ["conversations"],
    **dict.fromkeys(("ai_sdk", "ai_sdk_stream", "ai_sdk_messages", "ag_ui"), _WATCHING),
}
#: These name nothing that has a lane, and their answers are cut down to the caller's lanes.
_FILTERED = {"transcript", "turns", "updates", "conversations", "summaries", "overview", "markdown"}
#: What the id or the name in a route's path is.
_IN_PATH: dict[str, Thing] = {
    **dict.fromkeys(("message", "edit", "withdraw", "send_now"), "message"),
    **dict.fromkeys(("schedule", "unschedule"), "timer"),
    "cancel_job": "job",
    "attachment": "attachment",
}
_IN_BODY: dict[str, Thing] = {"turn": "turn", "question": "turn", "step": "turn"}


def check_route(access: Access, operation: Operation, conversation: str | None) -> None:
    """What can be told before the body is read. Raises `Forbidden`."""
    if operation.operator and not access.operator:
        raise Forbidden("Only an operator may do this. Ask one.")
    for action in _ACTIONS.get(operation.name, [operation.name]):
        is_read = operation.method == "GET" or action in ("markdown", *_WATCHING)
        if not (is_read and "read" in (access.allow or ())):
            must_allow(access, action)
    if conversation is None:
        return
    if not conversation.startswith(access.prefix or ""):
        raise Forbidden(f"You may use only the conversations that begin with {access.prefix!r}.")
    if is_job(conversation) and not (access.operator and access.lanes is None):
        raise Forbidden("Only an operator may use a job itself. Act on its root conversation.")


def check_metrics(access: Access) -> None:
    """Raises `Forbidden` unless the caller may read all of the store."""
    may_read = access.allow is None or not {"read", "metrics"}.isdisjoint(access.allow)
    if not (is_unconfined(access) and may_read):
        raise Forbidden("The metrics are of the whole store, and your access is to a part.")


async def check_lanes(call: Call, operation: Operation, arguments: dict[str, Any]) -> None:
    """Raises `Forbidden` if the request would reach a lane that is not the caller's."""
    if call.access.lanes is None or operation.name in _FILTERED:
        return
    if any(lane not in call.access.lanes for lane in await _reached(call, operation, arguments)):
        raise Forbidden(f"You may use only the lanes {sorted(call.access.lanes)}.")


async def _reached(call: Call, operation: Operation, arguments: dict[str, Any]) -> Collection[str]:
    """A route that is not known to stay within a lane reaches them all."""
    conversation, given = arguments.get("conversation", ""), arguments.get("body")
    lane = getattr(given or arguments.get("query"), "lane", None)
    things = [(kind, id) for name, kind in _IN_BODY.items() if (id := getattr(given, name, None))]
    if operation.name == "post" and (through := getattr(given, "through", None)):
        things.append(("message", through))
    elif operation.name == "post":
        lane = lane or MAIN
    elif operation.name == "resume" and lane and is_job(lane):
        things, lane = [("job", lane)], None
    elif operation.name == "stop" and things:
        lane = None  # the turn says which
    if kind := _IN_PATH.get(operation.name):
        things.append((kind, arguments.get("id") or arguments["name"]))
    if things or lane or operation.name == "status":
        found = [await call.inbox._lane_of(conversation, *thing) for thing in things]
        return list(filter(None, [lane, *found]))
    try:
        return (await call.inbox.status(conversation)).lanes
    except NotFound:
        return [MAIN]
