"""Stores checked content as a body, and its attachments and any large `data` as blobs."""

from msgspec import Raw

from turnlane.core.content import Content
from turnlane.core.history.payloads import INLINE_BYTES
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BLOBS
from turnlane.core.records import EMPTY, NULL, Blob, Body


def add_body(state: State, content: Content) -> Body:
    """Store content as a new body, with its attachments."""
    body = Body(state.host.new_id(), content.text, content.meta, content.data, content.files)
    if len(content.data) > INLINE_BYTES:
        state.add(Blob(body.id, Blob.DATA, state.id, bytes(content.data)))
        body.data, body.data_apart = NULL, len(content.data)
    state.add(body)
    if content.files:
        add_blobs(state, body, content)
    return body


def add_blobs(state: State, body: Body, content: Content) -> None:
    for number, blob in enumerate(content.blobs):
        if blob is not None:
            state.add(Blob(body.id, number, state.id, blob))


def data_of(state: State, body: Body) -> Raw | bytes:
    return state.one(BLOBS, body.id, Blob.DATA).data if body.data_apart else body.data


def sizes_of(body: Body, text_bytes: int) -> tuple[int, int]:
    """The bytes of a body's text with its `meta`, and of its `data`."""
    meta = 0 if body.meta == EMPTY else len(body.meta)
    return text_bytes + meta, body.data_apart or (0 if body.data == NULL else len(body.data))
