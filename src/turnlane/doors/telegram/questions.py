"""An agent's questions: their buttons, and the presses and texts that answer them."""

import hashlib
from contextlib import suppress
from typing import Any

from turnlane.core.errors import Forbidden, NotFound, Repeated, Stale
from turnlane.core.types import LaneStatus, Question
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.chat import Chat
from turnlane.doors.telegram.controls import own_questions, waiting_for_answer
from turnlane.doors.telegram.wire import Press

CLOSED = "That question is closed."


def markup(question: Question) -> dict[str, Any]:
    """A button for each option, or else a prompt to reply, which a bot in privacy mode needs."""
    if not question.options:
        return {"force_reply": True, "selective": True}
    buttons = [{"text": label, "callback_data": data} for data, label in _choices(question).items()]
    return {"inline_keyboard": [[button] for button in buttons]}


def _choices(question: Question) -> dict[str, str]:
    # A button carries 64 bytes, which neither an id nor an option is sure to fit.
    digest = hashlib.sha256(question.id.encode()).hexdigest()[:32]
    return {f"{digest}:{index}": option for index, option in enumerate(question.options or ())}


async def press(chat: Chat, pressed: Press, api: BotApi) -> None:
    """Answer the question that a button belongs to, if the person asked has pressed it."""
    outcome, still_open = await _apply(chat, pressed.data)
    arrival = chat.arrival
    # Both calls only tidy the screen. The answer is stored, whatever becomes of them.
    with suppress(ApiError):
        await api.call("answerCallbackQuery", callback_query_id=pressed.id, text=outcome[:100])
    if not still_open:
        with suppress(ApiError):
            await api.call(
                "editMessageReplyMarkup",
                chat_id=arrival.place.chat,
                message_id=arrival.post.message_id,
            )


async def _apply(chat: Chat, data: str) -> tuple[str, bool]:
    for name, lane in (await chat.relevant_lanes()).items():
        for question in lane.questions:
            if (option := _choices(question).get(data)) is None:
                continue
            if name != chat.arrival.lane:
                return "That question is for someone else.", True
            answered = await _answer(chat, question, option)
            return f"Answered: {option}" if answered else CLOSED, False
    return CLOSED, False


async def answered_by_text(chat: Chat) -> bool:
    """Take a text as the answer to the speaker's oldest open question that it fits."""
    text = chat.arrival.post.text
    if text:
        lane = await chat.lane()
        for question in _replied_to(chat, lane) or own_questions(lane):
            answer = _fitting(question, text)
            if answer is not None and await _answer(chat, question, answer):
                return True
    return False


def _replied_to(chat: Chat, lane: LaneStatus | None) -> list[Question]:
    """The jobs' questions that end as the quoted message does. Other text never answers those."""
    quoted = chat.arrival.post.replied
    if not (
        lane and quoted and quoted.text and quoted.user and quoted.user.id == chat.arrival.bot.id
    ):
        return []
    for_person = [each for each in lane.questions if each.job and each.audience == "person"]
    return [each for each in for_person if each.text.strip().endswith(quoted.text.strip())]


def _fitting(question: Question, text: str) -> str | None:
    if not question.options or text in question.options:
        return text
    typed = text.strip().casefold()
    return next((option for option in question.options if option.casefold() == typed), None)


async def _answer(chat: Chat, question: Question, answer: str) -> bool:
    arrival = chat.arrival
    try:
        await chat.once().answer(arrival.conversation, question.id, answer, by=arrival.speaker.name)
    except Repeated:
        raise
    except (Stale, NotFound, Forbidden):
        return False
    return True


async def remind(chat: Chat) -> None:
    """After a message was queued behind a question, say so, once for each question."""
    for question in own_questions(await chat.lane())[:1]:
        text = f"Your message is queued. {waiting_for_answer(question)}"
        await chat.say(text, once=f"reminder:{question.id}")
