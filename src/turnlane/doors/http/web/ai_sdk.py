"""The AI SDK's chat transport and UI message stream, as versions 6 and 7 both take them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

from msgspec import Meta, Struct, field
from starlette.responses import Response

from turnlane.core.errors import Invalid
from turnlane.core.machine.state import turn_number
from turnlane.core.types import Attachment, Item, Message, Question, Upload
from turnlane.doors.answers import fitting, for_person
from turnlane.doors.http import shapes
from turnlane.doors.http.call import Call
from turnlane.doors.http.reading import parse_body
from turnlane.doors.http.routes import route
from turnlane.doors.http.web.bubbles import Bubble, Json, bubbles
from turnlane.doors.http.web.chat import Chat, Written, verdicts
from turnlane.doors.http.web.following import Following, has_something_to_follow, respond

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
_DONE = b"data: [DONE]\n\n"
_SETTLED = {
    True: {"type": "tool-output-available", "output": "approved"},
    False: {"type": "tool-output-denied"},
    None: {"type": "tool-output-error", "errorText": "The question had already been closed."},
}

Chunks = Annotated[Response, "chunk of the AI SDK's UI message stream"]


class ChatRequest(shapes.Body, forbid_unknown_fields=False):
    """What the AI SDK's transport sends. Of `messages`, only the one that it is about is read."""

    most_bytes, names_conversation = shapes.Send.most_bytes, True

    conversation: shapes.Id = field(name="id")
    messages: Annotated[list[shapes.RawObject], Meta(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = field(default=None, name="messageId")
    request_id: shapes.Id | None = field(default=None, name="requestId")
    lane: shapes.Id = "main"


class LaneQuery(Struct, forbid_unknown_fields=True):
    lane: shapes.Id = "main"


class _Approval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _Part(Struct, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    output: Any = None
    approval: _Approval | None = None


class _Head(Struct):
    id: str
    role: Literal["user", "assistant", "system"]


class _UiMessage(_Head):
    parts: list[_Part]
    metadata: Any = None


@route("POST", "/v1/ai-sdk")
async def ai_sdk(call: Call, body: ChatRequest) -> Chunks:
    """Send, edit, regenerate or answer as the AI SDK's chat does, and stream the reply."""
    chat, last = Chat(call, body.conversation, body.lane, body.request_id or ""), _subject(body)
    if last.role == "assistant" and body.trigger == "submit-message":
        view = _Stream(last)
        await _answer(chat, last, view)
        turn = last.id if turn_number(last.id) else None
        return respond(Following(chat, view, turn=turn), _HEADERS, _DONE)
    if last.role != "user":
        raise Invalid(f"The last of `messages` must be the user's, and it is the {last.role}'s.")
    text = "\n\n".join(part.text for part in last.parts if part.type == "text")
    written = Written(last.id, text, [_upload(part) for part in last.parts if part.type == "file"])
    message: Message
    if body.trigger == "regenerate-message":
        message = await chat.regenerate(written, body.message_id)
    else:
        message = await (chat.edit if body.message_id == last.id else chat.send)(written)
    return respond(Following(chat, _Stream(), message), _HEADERS, _DONE)


@route("GET", "/v1/ai-sdk/{conversation}/stream")
async def ai_sdk_stream(call: Call, conversation: str, query: LaneQuery) -> Chunks:
    """Join the lane's turn, from its start. The answer is 204 if nothing runs or waits."""
    chat = Chat(call, conversation, query.lane)
    if not has_something_to_follow((await chat.status())[1]):
        return Response(status_code=204)
    return respond(Following(chat, _Stream()), _HEADERS, _DONE)


@route("GET", "/v1/ai-sdk/{conversation}/messages")
async def ai_sdk_messages(call: Call, conversation: str, query: LaneQuery) -> list[Json]:
    """Read the lane's newest messages as the AI SDK's. A new conversation has none."""
    return [_message(bubble) for bubble in await bubbles(Chat(call, conversation, query.lane))]


def _subject(body: ChatRequest) -> _UiMessage:
    """The last message, unless an earlier one has had its approval answered."""
    chosen = body.messages[-1]
    if body.message_id and body.trigger == "submit-message":
        named = (
            raw
            for raw in body.messages[:-51:-1]
            if parse_body(bytes(raw), _Head).id == body.message_id
        )
        chosen = next(named, chosen)
    return parse_body(bytes(chosen), _UiMessage)


def _upload(part: _Part) -> Upload:
    about = {"media_type": part.media_type or "application/octet-stream", "name": part.filename}
    head, _, data = part.url.partition(",")
    if not head.startswith("data:"):
        return about | {"url": part.url}
    return {**about, "data": data if head.endswith(";base64") else unquote_to_bytes(data)}


async def _answer(chat: Chat, message: _UiMessage, view: "_Stream") -> None:
    """Of all that the client says of its tools, only the answer to an open question is taken."""
    questions = {each.id: each for each in for_person((await chat.status())[1])}
    for part in message.parts:
        if part.state == "approval-responded" and (approval := part.approval):
            verdict = None
            if question := questions.get(approval.id):
                chosen = fitting(question, approval.reason or "") if approval.approved else None
                if await chat.answer(question, chosen or bool(approval.approved)):
                    verdict = bool(approval.approved)
            view.settle(part.tool_call_id, verdict)
        elif part.state == "output-available" and (question := questions.get(part.tool_call_id)):
            await chat.answer(question, part.output)


def _message(bubble: Bubble) -> Json:
    parts: list[Json] = []
    for call in bubble.tools:
        part = {"type": f"tool-{call['name']}", "state": "input-available"}
        for chunk in _tool(call, is_new=True):
            part |= chunk | {"type": part["type"], "state": chunk["type"].removeprefix("tool-")}
        parts.append({key: value for key, value in part.items() if key != "toolName"})
    parts += map(_notice, bubble.notices)
    parts += [{"type": "text", "text": bubble.text}] if bubble.text else []
    parts += map(_file, bubble.files)
    return {"id": bubble.id, "role": bubble.role, "parts": parts, "metadata": bubble.about}


def _tool(call: Json, is_new: bool) -> Iterator[Json]:
    """`providerExecuted` keeps the client from running it, and from answering for it."""
    about = {"toolCallId": call["id"], "providerExecuted": True}
    if is_new:
        yield {
            "type": "tool-input-available",
            "toolName": call["name"],
            "input": call.get("input", {}),
            **about,
        }
    if call.get("state") == "finished":
        yield {"type": "tool-output-available", "output": call.get("output"), **about}
    elif call.get("state") == "failed":
        yield {
            "type": "tool-output-error",
            "errorText": str(call.get("output", "It failed.")),
            **about,
        }


def _notice(item: Item) -> Json:
    return {"type": "data-notice", "id": item.id, "data": {"text": item.text}}


def _file(file: Attachment) -> Json:
    named = {"filename": file.name} if file.name else {}
    return {"type": "file", "url": file.url, "mediaType": file.media_type, **named}


class _Stream:
    """See `View`. After an answer it goes on with the message that the client has.

    Version 6 has no way to take text back. The message's `metadata.textFrom` says how many of its
    text parts have been replaced.
    """

    def __init__(self, earlier: _UiMessage | None = None) -> None:
        self.frames: list[Json] = []
        parts, about = (earlier.parts, earlier.metadata) if earlier else ([], None)
        texts = [part.text for part in parts if part.type == "text"]
        replaced = about.get("textFrom") if isinstance(about, dict) else None
        self.text = "".join(texts[replaced if isinstance(replaced, int) else 0 :])
        self._texts, self._is_writing = len(texts), False
        self._calls = {part.tool_call_id for part in parts}
        self._goes_on, self._has_begun = earlier is not None, earlier is not None

    async def open(self) -> None:
        return

    def settle(self, call: str, is_approved: bool | None) -> None:
        """Until its part has an outcome, the client sends an approval again and again."""
        self.frames.append({**_SETTLED[is_approved], "toolCallId": call})

    def wait(self, status: Json) -> None:
        self.frames.append({"type": "data-status", "data": status, "transient": True})

    def begin(self, id: str) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.frames.append({"type": "start", "messageId": id})

    def add_text(self, text: str) -> None:
        if not self._is_writing:
            self._texts, self._is_writing = self._texts + 1, True
            self.frames.append({"type": "text-start", "id": f"text-{self._texts}"})
        self.text += text
        self.frames.append({"type": "text-delta", "id": f"text-{self._texts}", "delta": text})

    def _end_text(self) -> None:
        if self._is_writing:
            self._is_writing = False
            self.frames.append({"type": "text-end", "id": f"text-{self._texts}"})

    async def take_text_back(self) -> None:
        self._end_text()
        self.text = ""
        self.frames.append(
            {"type": "message-metadata", "messageMetadata": {"textFrom": self._texts}}
        )

    def tool(self, call: Json) -> None:
        if is_new := call["id"] not in self._calls:
            self._calls.add(call["id"])
            self._end_text()
        self.frames += _tool(call, is_new)

    def notice(self, item: Item) -> None:
        self.frames.append(_notice(item))

    async def finish(self, last: Bubble | None, questions: list[Question]) -> None:
        questions = questions if self._has_begun else []  # they are parts of an earlier message
        self._end_text()
        self.frames += map(_file, last.files if last else ())
        if self._goes_on and not questions:
            # The client sends again by itself while its last step has an answered question.
            self.frames.append({"type": "start-step"})
        for question in questions:
            self._ask(question)
        about = {"messageMetadata": last.about} if last and self._has_begun else {}
        reason = "tool-calls" if questions else "stop"
        self.frames.append({"type": "finish", "finishReason": reason, **about})

    def _ask(self, question: Question) -> None:
        """An approval of a tool is that tool's part. Any other is a part of the tool `question`."""
        data = question.data if isinstance(question.data, dict) else {}
        is_approval = verdicts(question) is not None
        call, name = question.id, "question"
        given = {"text": question.text, "options": question.options, "data": question.data}
        if is_approval and isinstance(data.get("tool"), str):
            call, name, given = (
                str(data.get("call_id") or call),
                data["tool"],
                data.get("arguments", {}),
            )
        part = {"toolCallId": call, "toolName": name, "input": given, "title": question.text}
        self.frames.append({"type": "tool-input-available", **part})
        if is_approval:
            self.frames.append(
                {"type": "tool-approval-request", "approvalId": question.id, "toolCallId": call}
            )

    async def fail(self, code: str, message: str) -> None:
        self._end_text()
        self.frames.append({"type": "error", "errorText": message})
