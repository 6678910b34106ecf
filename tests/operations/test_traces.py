"""A request, its turn and its later attempts are one trace, across processes."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.agents import echo
from tests.support.server import DEADLINE_S
from turnlane import Access, Inbox, tracing


def run(folder, which):
    command = [sys.executable, Path(__file__).with_name("traced.py"), which]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=DEADLINE_S)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_one_trace_has_the_attempts_of_two_processes_and_no_text(tmp_path):
    printed = run(tmp_path, "first") + run(tmp_path, "second")
    spans = {span["id"]: span for span in map(json.loads, printed.splitlines())}

    def named(name):
        return [span for span in spans.values() if span["name"] == name]

    def under(parent):
        return sorted(span["name"] for span in spans.values() if span["parent"] == parent["id"])

    (request,), (correction,) = named("request"), named("correction")
    first, second, third, job = named("invoke_agent turnlane")
    assert (first["parent"], first["links"]) == (request["id"], [request["id"]])
    assert second["links"] == [request["id"], correction["id"], first["id"]]
    assert (third["links"][-1], second["error.type"]) == (second["id"], "ValueError")
    assert {span["trace"] for span in spans.values() if span is not correction} == {
        request["trace"]
    }
    assert under(third) == [
        *("ask", "deliver question", "deliver reply", "invoke_agent inner"),
        *("join", "spawn", "step lookup"),
    ]
    assert job["parent"] == named("spawn")[0]["id"] and third["gen_ai.conversation.id"] == "c"
    assert [span.get("turnlane.replayed") for span in named("step lookup")] == [False, True, True]
    assert "private" not in printed and second["events"] == 0


async def test_a_requests_header_is_taken_up_and_text_is_recorded_if_asked(tmp_path, monkeypatch):
    async def authorize(request, conversation):
        return Access()

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    with provider.get_tracer("caller").start_as_current_span("call") as call:
        headers = tracing.headers()
    async with Inbox(tmp_path / "chat.db", echo, policy="attended") as inbox:
        http = httpx.AsyncClient(transport=httpx.ASGITransport(inbox.asgi(authorize=authorize)))
        for id, given in (("m", headers), ("n", {"traceparent": "junk"})):
            body = {"id": id, "text": "hi"}
            await http.post("http://a/v1/conversations/c/messages", json=body, headers=given)
            await inbox.message("c", id, wait=60)
    _, attempt, alone = exporter.get_finished_spans()
    assert (attempt.parent.span_id, alone.parent) == (call.get_span_context().span_id, None)
    assert "re: hi" in attempt.attributes["gen_ai.output.messages"]


def test_with_tracing_off_nothing_of_it_is_imported(tmp_path):
    program = """
import asyncio, sys, turnlane
async def agent(turn): return await turn.step("a", lambda: asyncio.sleep(0, "b"))
async def main():
    async with turnlane.Inbox("chat.db", agent, policy="attended") as inbox:
        print((await inbox.wait(await inbox.send("c", "hi"))).reply, "opentelemetry" in sys.modules)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"b False\n"
