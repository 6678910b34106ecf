"""A traced program. Its first run dies in mid-turn, and each prints its spans as JSON lines."""

import asyncio
import json
import os
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from turnlane import Inbox, Policy


class Printer(SpanProcessor):
    def on_start(self, span, parent_context=None):
        self.on_end(span)

    def on_end(self, span):
        said = {"id": span.context.span_id, "trace": span.context.trace_id, "name": span.name}
        said |= {"parent": span.parent and span.parent.span_id, "status": span.status.description}
        said |= {"links": [link.context.span_id for link in span.links], **span.attributes}
        print(json.dumps(said | {"events": len(span.events)}), flush=True)


async def main():
    async def lookup():
        return "private result"

    async def agent(turn):
        if turn.text == "private task":
            return "private outcome"
        await turn.step("lookup", lookup)
        if turn.attempt == 1:
            started.set()
            await folded.wait()
            await turn.fold()
            os._exit(0)
        if turn.attempt == 2:
            raise ValueError("private error")
        await turn.join(await turn.spawn("errand", "private task"))
        await turn.ask("sure", "private question")
        await model.run("hello")
        return "private reply"

    async def deliver(outgoing):
        if outgoing.question:
            await inbox.answer("c", outgoing.question.id, "private answer")
        else:
            done.set()

    started, folded, done = asyncio.Event(), asyncio.Event(), asyncio.Event()
    model = Agent(TestModel(), name="inner")
    model.instrument = True
    async with Inbox("chat.db", agent, policy=Policy(window=0), deliver=deliver) as inbox:
        if sys.argv[1] == "first":
            with tracer.start_as_current_span("request"):
                await inbox.send("c", "private words")
            await started.wait()
            with tracer.start_as_current_span("correction"):
                await inbox.push("c", "shop", "1", "private event")
            folded.set()
        await done.wait()


provider = TracerProvider()
provider.add_span_processor(Printer())
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("app")
asyncio.run(main())
