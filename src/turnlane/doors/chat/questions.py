"""An agent's questions: their buttons, and the presses and texts that answer them."""

import hashlib
from contextlib import suppress

from turnlane.core.errors import Forbidden, NotFound, Repeated, Stale
from turnlane.core.types import LaneStatus, Question
from turnlane.doors.answers import fitting, for_person
from turnlane.doors.chat.chat import Chat
from turnlane.doors.chat.platform import Platform
from turnlane.doors.chat.words import own_questions, waiting_for_answer

CLOSED = "That question is closed."


def buttons(question: Question, platform: Platform) -> dict[str, str]:
    most, choices = platform.label_characters, _choices(question)
    if len(choices) > platform.buttons:
        return {}
    return {
        key: f"{label[: most - 1]}…" if len(label) > most else label
        for key, label in choices.items()
    }


def how_to_answer(question: Question, platform: Platform) -> str:
    """What follows a question's text where its buttons do not say it all."""
    options, labels = question.options or [], [*buttons(question, platform).values()]
    listed = "".join(f"\n• {option}" for option in options) if labels != options else ""
    if question.job and not labels and platform.command_prefix != "/":
        return f"{listed}\nBegin your answer with {platform.command_prefix}answer."
    return listed


def _choices(question: Question) -> dict[str, str]:
    # A button carries as little as 64 bytes, which neither an id nor an option is sure to fit.
    digest = hashlib.sha256(question.id.encode()).hexdigest()[:32]
    return {f"{digest}:{index}": option for index, option in enumerate(question.options or ())}


async def press(chat: Chat) -> None:
    """Answer the question that a button belongs to, if the person asked has pressed it."""
    outcome, is_open = await _apply(chat)
    with suppress(Exception):  # It only tidies the screen. The answer is stored.
        await chat.platform.pressed(chat.arrival, outcome, is_open)


async def _apply(chat: Chat) -> tuple[str, bool]:
    arrival = chat.arrival
    for name, lane in (await chat.lanes()).items():
        for question in lane.questions:
            if (option := _choices(question).get(arrival.button)) is None:
                continue
            if name != arrival.lane and not await chat.platform.speaks_for(arrival, name):
                return "That question is for someone else.", True
            answered = await _answer(chat, question, option)
            return f"Answered: {option}" if answered else CLOSED, False
    return CLOSED, False


async def answered_by_text(chat: Chat) -> bool:
    """Take a text as the answer to the speaker's oldest open question that it fits."""
    if not (text := chat.typed):
        return False
    lane, prefix = await chat.lane(), chat.platform.command_prefix
    questions = _replied_to(chat, lane) or own_questions(lane)
    if prefix != "/" and text.startswith(command := f"{prefix}answer "):
        questions, text = _of_jobs(lane) + questions, text.removeprefix(command)
    for question in questions:
        answer = fitting(question, text)
        if answer is not None and await _answer(chat, question, answer):
            return True
    return False


def _of_jobs(lane: LaneStatus | None) -> list[Question]:
    return [each for each in for_person(lane) if each.job]


def _replied_to(chat: Chat, lane: LaneStatus | None) -> list[Question]:
    """The jobs' questions that end as the quoted message does. Other text never answers those."""
    quoted = (chat.arrival.replies_to_bot or "").strip()
    return [
        each
        for each in _of_jobs(lane)
        if quoted and (each.text + how_to_answer(each, chat.platform)).strip().endswith(quoted)
    ]


async def _answer(chat: Chat, question: Question, answer: str) -> bool:
    try:
        await chat.once().answer(chat.conversation, question.id, answer, by=chat.arrival.sender)
    except Repeated:
        raise
    except (Stale, NotFound, Forbidden):
        return False
    return True


async def remind(chat: Chat) -> None:
    """After a message was queued behind a question, say so, once for each question."""
    for question in own_questions(await chat.lane())[:1]:
        text = f"Your message is queued. {waiting_for_answer(question, chat.platform)}"
        await chat.say(text, once=f"reminder:{question.id}")
