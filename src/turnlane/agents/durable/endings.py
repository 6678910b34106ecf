"""How a model's response can end, what is kept of it, and what the person is then told."""

import msgspec

from turnlane.agents.durable import record
from turnlane.agents.durable.record import Ending, Response

#: The history finds these by their words, so a change to one must keep reading the old.
NOTICES: dict[Ending, str] = {
    "cut": "The model reached its length limit, so its answer is unfinished.",
    "refused": "The model declined to answer. It will not be shown that message again.",
    "empty": "The model gave no answer. Try again, or put it another way.",
}


def settle(response: Response) -> None:
    """Leave nothing in a response that a tool must not run, or that a provider would refuse.

    Where that changes it, the framework's own form is dropped, and the framework is given this one.
    """
    is_spoilt = response.ending in ("cut", "refused") or not _is_storable(response)
    response.text = record.mended(response.text)
    if response.ending in ("cut", "refused"):
        response.calls = []
    for call in response.calls:
        call.id, call.name = record.mended(call.id), record.mended(call.name)
        call.arguments = record.mended(call.arguments)
        call.malformed = record.parse(call.arguments) is None
        call.result = record.MALFORMED if call.malformed else None
        if call.malformed or not call.arguments.strip():
            call.arguments = "{}"
        is_spoilt = is_spoilt or call.malformed
    if is_spoilt:
        response.native = response.replay = None
    elif response.ending == "empty":
        response.native, response.text = None, ""


def _is_storable(response: Response) -> bool:
    try:
        msgspec.json.encode(response)
    except UnicodeError:
        return False
    return True
