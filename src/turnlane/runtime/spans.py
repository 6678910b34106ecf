"""An attempt's span. It is in its first entry's trace, and links to each and the last attempt."""

from collections.abc import Awaitable, Callable

from turnlane import tracing
from turnlane.core.limits import to_json
from turnlane.core.turns.running import NoteTrace
from turnlane.core.types import Reply
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.turn import Turn


async def traced(
    agent: Callable[[Turn], Awaitable[object]], turn: Turn, attempt: Attempt
) -> object:
    launch = attempt.launch
    links = [*launch.traces, *filter(None, [launch.last_trace])]
    parent = launch.traces[0] if launch.traces else launch.last_trace
    name = f"invoke_agent {launch.agent or 'turnlane'}"
    with tracing.span_under(
        parent, name, links, lane=turn.lane, turn=turn.id, attempt=turn.attempt
    ) as span:
        span.set_attribute("gen_ai.operation.name", "invoke_agent")
        span.set_attribute("gen_ai.agent.name", launch.agent or "turnlane")
        span.set_attribute("gen_ai.conversation.id", turn.conversation)
        attempt.span = span
        attempt.committer.keep_trying(NoteTrace(turn.conversation, launch.owner, tracing.current()))
        try:
            reply = await agent(turn)
        finally:
            if attempt.ending:
                span.set_attribute("turnlane.cause", attempt.ending)
        if tracing.wants_text():
            text = reply.text if isinstance(reply, Reply) else reply
            span.set_attribute("gen_ai.input.messages", _messages("user", turn.text))
            span.set_attribute("gen_ai.output.messages", _messages("assistant", text or ""))
        return reply


def _messages(role: str, text: object) -> str:
    return to_json([{"role": role, "parts": [{"type": "text", "content": str(text)}]}]).decode()
