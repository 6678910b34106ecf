"""AG-UI's run input and events. A snapshot of the messages opens and closes each run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from msgspec import Struct, field
from starlette.responses import Response

from turnlane.core.errors import Invalid, TurnlaneError
from turnlane.core.limits import to_json
from turnlane.core.types import WAIT_STATES, Item, Message, Question, Upload
from turnlane.doors.answers import for_person
from turnlane.doors.http import shapes
from turnlane.doors.http.call import Call, must_allow
from turnlane.doors.http.reading import parse_body
from turnlane.doors.http.routes import route
from turnlane.doors.http.web.bubbles import BUBBLES, Bubble, Json, bubbles
from turnlane.doors.http.web.chat import Chat, Written, verdicts
from turnlane.doors.http.web.following import Following, respond


class Resumption(Struct, rename="camel"):
    """The answer to an interrupt: text, true or false, or an object with `answer` or `approved`."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Forwarded(Struct):
    lane: shapes.Id = "main"
    regenerate: bool = False
    edit: bool = False


class RunInput(shapes.Body, forbid_unknown_fields=False):
    """AG-UI's run input. Of `messages`, only the last is read."""

    most_bytes, names_conversation = shapes.Send.most_bytes, True

    conversation: shapes.Id = field(name="threadId")
    run: str = field(name="runId")
    messages: list[shapes.RawObject]
    resume: list[Resumption] | None = None
    forwarded: Forwarded | None = field(default=None, name="forwardedProps")

    @property
    def lane(self) -> str:
        return self.forwarded.lane if self.forwarded else "main"


class _Source(Struct, rename="camel"):
    type: Literal["data", "url"]
    value: str
    mime_type: str = "application/octet-stream"


class _Part(Struct):
    type: str
    text: str = ""
    source: _Source | None = None


class _Head(Struct):
    id: str
    role: str


class _UserMessage(_Head):
    content: str | list[_Part]


@route("POST", "/v1/ag-ui")
async def ag_ui(call: Call, body: RunInput) -> Annotated[Response, "AG-UI event"]:
    """Send, edit, regenerate or answer as an AG-UI run, or else join the lane's turn."""
    chat = Chat(call, body.conversation, body.lane, body.run)
    held = [parse_body(bytes(raw), _Head).id for raw in body.messages[-2 * BUBBLES :]]
    written, (_, lane) = _written(body), await chat.status()
    questions, turn = {each.id: each for each in for_person(lane)}, None
    for resumption in body.resume or ():
        if (question := questions.get(resumption.interrupt_id)) and lane:
            turn = lane.turn.id if lane.turn and lane.state in WAIT_STATES else None
            await _resume(chat, question, resumption)
    message: Message | None = None
    if written:
        asked = body.forwarded or Forwarded()
        act = chat.regenerate if asked.regenerate else chat.edit if asked.edit else None
        message = await (act or chat.find_or_send)(written)
    if turn and message and message.turn:
        message = None  # the turn that has been answered comes first
    return respond(Following(chat, _Run(chat, held), message, None if message else turn), {})


def _written(body: RunInput) -> Written | None:
    if not body.messages or parse_body(bytes(body.messages[-1]), _Head).role != "user":
        return None
    last = parse_body(bytes(body.messages[-1]), _UserMessage)
    parts = [_Part("text", last.content)] if isinstance(last.content, str) else last.content
    files: list[Upload] = [
        {"media_type": source.mime_type, source.type: source.value}
        for source in (part.source for part in parts)
        if source
    ]
    return Written(last.id, "\n\n".join(part.text for part in parts if part.type == "text"), files)


async def _resume(chat: Chat, question: Question, resumption: Resumption) -> None:
    """To cancel an approval denies it. To cancel another question stops its turn or its job."""
    given = resumption.payload if resumption.status == "resolved" else False
    if isinstance(given, dict):
        given = given.get("answer", given.get("approved"))
    if resumption.status == "resolved" or verdicts(question):
        if not isinstance(given, str | bool):
            raise Invalid("A `payload` is text, true or false, or has `answer` or `approved`.")
        await chat.answer(question, given)
    elif question.job:
        must_allow(chat.call.access, "cancel_job")
        await chat.call.inbox.cancel_job(chat.conversation, question.job)
    else:
        must_allow(chat.call.access, "stop")
        await chat.call.inbox.stop(chat.conversation, lane=chat.lane, queue="keep")


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _messages(bubble: Bubble) -> Iterator[Json]:
    for notice in bubble.notices:
        yield {"id": notice.id, "role": "assistant", "content": notice.text}
    about = {"id": bubble.id, "role": bubble.role, "metadata": bubble.about}
    sources = [{"type": "url", "value": f.url, "mimeType": f.media_type} for f in bubble.files]
    if bubble.role == "user" and sources:
        kinds = [file.media_type.partition("/")[0] for file in bubble.files]
        files = [
            {"type": kind if kind in ("image", "audio", "video") else "document", "source": source}
            for kind, source in zip(kinds, sources, strict=True)
        ]
        yield about | {"content": [{"type": "text", "text": bubble.text}, *files]}
        return
    message: Json = about | {"content": bubble.text}
    if sources:  # an assistant's content is text alone
        message["metadata"] = bubble.about | {"files": sources}
    if bubble.tools:
        message["toolCalls"] = [
            {
                "id": c["id"],
                "type": "function",
                "function": {"name": c["name"], "arguments": _text(c.get("input", {}))},
            }
            for c in bubble.tools
        ]
    if bubble.text or sources or bubble.tools:
        yield message
    for call in bubble.tools:
        if result := _result(bubble.id, call):
            yield {"id": result.pop("messageId"), "role": "tool", **result}


def _result(turn: str, call: Json) -> Json | None:
    if call.get("state") not in ("finished", "failed"):
        return None
    content = _text(call.get("output", call["state"]))
    return {"messageId": f"{turn}-{call['id']}", "toolCallId": call["id"], "content": content}


def _interrupt(question: Question) -> Json:
    schema: Json = {"type": "string", **({"enum": question.options} if question.options else {})}
    interrupt: Json = {"id": question.id, "message": question.text, "responseSchema": schema}
    interrupt["reason"] = "confirmation" if verdicts(question) else "input_required"
    interrupt |= {"expiresAt": question.due} if question.due else {}
    return interrupt | ({} if question.data is None else {"metadata": {"data": question.data}})


class _Run:
    """See `View`. `held` has the ids of the messages that the client has, in its order."""

    def __init__(self, chat: Chat, held: list[str]) -> None:
        self.frames: list[Json] = []
        self.text, self._id, self._is_writing = "", "", False
        self._chat, self._ids = chat, {"threadId": chat.conversation, "runId": chat.request}
        self._calls: dict[str, Json] = {}
        self._order = held

    def _add(self, type: str, **fields: object) -> None:
        self.frames.append({"type": type, **fields})

    async def _snapshot(self, *, with_own: bool = False) -> None:
        """The store does not yet have the bubble of a turn that goes on."""
        self._end_text()
        shown = await bubbles(self._chat)
        if with_own and self._id and all(bubble.id != self._id for bubble in shown):
            shown.append(Bubble(self._id, "assistant", self.text, tools=[*self._calls.values()]))
        elif not with_own:
            shown = [bubble for bubble in shown if bubble.id != self._id or bubble.role == "user"]
        self._replace_all(shown)

    def _replace_all(self, shown: list[Bubble]) -> None:
        """The client leaves the messages that it has in their order, so a new one starts empty."""
        messages = [message for bubble in shown for message in _messages(bubble)]
        ids = [message["id"] for message in messages]
        kept = [id for id in dict.fromkeys([*self._order, self._id]) if id in ids]
        if ids[: len(kept)] != kept:
            self._add("MESSAGES_SNAPSHOT", messages=[])
        self._order = ids
        self._add("MESSAGES_SNAPSHOT", messages=messages)

    async def open(self) -> None:
        self._add("RUN_STARTED", **self._ids)
        self._opening = await bubbles(self._chat)
        self._replace_all(self._opening)

    def wait(self, status: Json) -> None:
        self._add("CUSTOM", name="status", value=status)

    def begin(self, id: str) -> None:
        self._id = id
        if id in self._order:  # it is sent again from its start
            self._replace_all([bubble for bubble in self._opening if bubble.id != id])

    def add_text(self, text: str) -> None:
        if not self._is_writing:
            self._is_writing = True
            self._add("TEXT_MESSAGE_START", messageId=self._id, role="assistant")
        self.text += text
        self._add("TEXT_MESSAGE_CONTENT", messageId=self._id, delta=text)

    def _end_text(self) -> None:
        if self._is_writing:
            self._is_writing = False
            self._add("TEXT_MESSAGE_END", messageId=self._id)

    async def take_text_back(self) -> None:
        self.text = ""
        await self._snapshot()

    def tool(self, call: Json) -> None:
        id, is_new = call["id"], call["id"] not in self._calls
        self._calls[id] = call
        if is_new:
            self._add(
                "TOOL_CALL_START",
                toolCallId=id,
                toolCallName=call["name"],
                parentMessageId=self._id,
            )
            self._add("TOOL_CALL_ARGS", toolCallId=id, delta=_text(call.get("input", {})))
            self._add("TOOL_CALL_END", toolCallId=id)
        if result := _result(self._id, call):
            self._add("TOOL_CALL_RESULT", **result)

    def notice(self, item: Item) -> None:
        self._add("CUSTOM", name="notice", value={"id": item.id, "text": item.text})

    async def finish(self, last: Bubble | None, questions: list[Question]) -> None:
        await self._snapshot(with_own=True)
        outcome: Json = {"type": "success"}
        if questions:
            outcome = {"type": "interrupt", "interrupts": [*map(_interrupt, questions)]}
        elif last and last.about["state"] == "interrupted":
            outcome = {"type": "cancelled"}
        self._add("RUN_FINISHED", outcome=outcome, **self._ids)

    async def fail(self, code: str, message: str) -> None:
        with suppress(TurnlaneError):
            await self._snapshot(with_own=True)
        self._add("RUN_ERROR", code=code, message=message)
