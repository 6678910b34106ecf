"""An agent's questions: their buttons, and the presses and texts that answer them."""

import hashlib
from contextlib import suppress
from typing import Any

from turnlane.core.errors import NotFound, Repeated, Stale
from turnlane.core.types import Question
from turnlane.doors.telegram.api import ApiError, BotApi
from turnlane.doors.telegram.chat import Chat
from turnlane.doors.telegram.controls import waiting_for_answer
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
        for question in await _open(chat):
            answer = _fitting(question, text)
            if answer is not None and await _answer(chat, question, answer):
                return True
    return False


def _fitting(question: Question, text: str) -> str | None:
    if not question.options or text in question.options:
        return text
    typed = text.strip().casefold()
    return next((option for option in question.options if option.casefold() == typed), None)


async def _answer(chat: Chat, question: Question, answer: str) -> bool:
    try:
        await chat.once().answer(chat.arrival.conversation, question.id, answer)
    except Repeated:
        raise
    except (Stale, NotFound):
        return False
    return True


async def remind(chat: Chat) -> None:
    """After a message was queued behind a question, say so, once for each question."""
    for question in (await _open(chat))[:1]:
        text = f"Your message is queued. {waiting_for_answer(question)}"
        await chat.say(text, once=f"reminder:{question.id}")


async def _open(chat: Chat) -> list[Question]:
    lane = await chat.lane()
    return lane.questions if lane else []
