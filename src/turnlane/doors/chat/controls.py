"""The /commands. Each acts on the sender's own lane, and is answered with where that stands."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from turnlane.core import errors
from turnlane.core.types import BUSY_STATES
from turnlane.doors.chat import words
from turnlane.doors.chat.chat import Chat


async def run(chat: Chat) -> None:
    """Carry out the arrival's command, and answer it."""
    name = chat.command or ""
    try:
        outcome = await _COMMANDS[name](chat)
    except errors.Repeated:
        outcome = "Done."  # A crash came between the command and its answer.
    except errors.Overtaken:
        outcome = "A reminder has run since that turn, so I cannot go on with it. Write again."
    except errors.NotResumable:
        outcome = "There is nothing to resume."
    except errors.RecoveryRequired:
        outcome = f"{chat.platform.command_prefix}{name} was refused."
    except errors.NotFound:
        outcome = ""
    status = await chat.status()
    lane = status.lanes[chat.arrival.lane] if status else None
    if name == "new" and lane and lane.state == "interrupted":
        lane = None  # Nothing is left in it but the turn that the person has just walked away from.
    lines = [outcome, words.describe(lane, chat.platform)]
    lines += words.background(status, chat.arrival.lane, chat.platform)
    await chat.say("\n".join(lines).lstrip())


async def _stop(chat: Chat) -> str:
    lane = await chat.lane()
    await chat.once("stop").stop(chat.conversation, lane=chat.arrival.lane)
    stopped = lane and lane.state in BUSY_STATES
    return "Stopped." if stopped else "There was nothing to stop."


async def _resume(chat: Chat) -> str:
    await chat.once("resume").resume(chat.conversation, lane=chat.arrival.lane)
    return "Resumed."


async def _retry(chat: Chat) -> str:
    lane = await chat.lane()
    try:
        if lane and lane.turn:
            await chat.once("retry").rewind(chat.conversation, lane.turn.id, again=True)
            return "Trying again."
    except errors.Repeated:
        raise
    except errors.Busy:
        return "I cannot go back while a turn is under way."
    except errors.Forbidden:
        return "I cannot go back, since I have talked with someone else here after that."
    except (errors.Invalid, errors.Stale):
        pass
    return "My last turn has no message to try again."


async def _release(chat: Chat) -> str:
    lane = await chat.lane()
    await chat.once("release").release(chat.conversation, lane=chat.arrival.lane)
    return f"Released {words.messages(lane.held if lane else 0)}."


async def _clear(chat: Chat) -> str:
    withdrawn = 0
    # A status lists only the head of a queue.
    while (lane := await chat.lane()) and (held := [m for m in lane.queue if m.state == "held"]):
        for message in held:
            with suppress(errors.AlreadyRead):
                await chat.port.inbox.withdraw(message.conversation, message.id)
                withdrawn += 1
    return f"Withdrew {words.messages(withdrawn)}."


async def _new(chat: Chat) -> str:
    conversation, lane = chat.conversation, chat.arrival.lane
    with suppress(errors.Repeated, errors.NotFound):
        await chat.once("stop").stop(conversation, lane=lane, queue="discard")
    with suppress(errors.Repeated, errors.NotFound):
        await chat.once("reset").reset(conversation)
    return "Started afresh."


async def _queue(chat: Chat) -> str:
    return ""


async def _help(chat: Chat) -> str:
    return f"{words.HELP.format(p=chat.platform.command_prefix)}\n"


_COMMANDS: dict[str, Callable[[Chat], Awaitable[str]]] = {
    "stop": _stop,
    "resume": _resume,
    "retry": _retry,
    "release": _release,
    "clear": _clear,
    "new": _new,
    "queue": _queue,
    "help": _help,
    "start": _help,
}
NAMES = frozenset(_COMMANDS)
