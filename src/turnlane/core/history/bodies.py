"""Stores checked content as a body, and its attachments as blobs."""

from turnlane.core.content import Content
from turnlane.core.machine.state import State
from turnlane.core.records import Blob, Body


def add_body(state: State, content: Content) -> Body:
    """Store content as a new body, with its attachments."""
    body = Body(state.host.new_id(), content.text, content.meta, content.data, content.files)
    state.add(body)
    if content.files:
        add_blobs(state, body, content)
    return body


def add_blobs(state: State, body: Body, content: Content) -> None:
    for number, blob in enumerate(content.blobs):
        if blob is not None:
            state.add(Blob(body.id, number, state.id, blob))
