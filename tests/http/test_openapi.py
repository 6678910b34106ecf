"""The OpenAPI document, held against the real server by schemathesis.

`TURNLANE_FUZZ_EXAMPLES=500` makes a long run with a fresh seed.
"""

import asyncio
import json
import os
import re
import subprocess
import sys

import httpx
import pytest

from tests.http.watching import SCRIPTED, blocked, hanging, lane_when
from tests.support.server import Server, environment
from turnlane import Inbox, Undeliverable

EXAMPLES = os.environ.get("TURNLANE_FUZZ_EXAMPLES")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
#: These answer with a stream that never ends, and schemathesis reads each answer to its end.
ENDLESS = {"updates", "summaries"}
USER = {"id": "u", "role": "user"}
#: The bodies that need no id from the store. Any other operation accepts an empty one.
BODIES = {
    "send": {"text": "hi"},
    "post": {"text": "hi"},
    "edit": {"text": "edited"},
    "schedule": {"text": "hi", "after": 3600},
    "compact": {"summary": "They said hi.", "through": 2},
    "push": {"id": "e", "conversation": "push", "text": "hi"},
    "markdown": {"texts": ["*hi*"]},
    "ai_sdk": {"id": "ai_sdk", "messages": [USER | {"parts": [{"type": "text", "text": "hi"}]}]},
    "ag_ui": {"threadId": "ag_ui", "runId": "r", "messages": [USER | {"content": "hi"}]},
}


async def refused_posts(db):
    """The ids of a failed outbox row in three conversations. The server has no `deliver`."""

    async def refuse(outgoing):
        raise Undeliverable("Nobody is there.")

    ids = {}
    async with Inbox(db, nothing, deliver=refuse) as inbox:
        for name in ("outbox", "retry_outgoing", "drop_outgoing"):
            await inbox.post(name, "hi", address="nowhere")
            while (row := (await inbox.outbox(name)).items[0]).state != "failed":
                await asyncio.sleep(0.01)
            ids[name] = row.id
    return ids


async def nothing(turn):
    return None


async def seed(client, name, template, outgoing):
    """Put a conversation of the operation's name in the state that it needs. Returns a request."""
    ids, body = {"conversation": name, "name": "timer", "source": "s"}, BODIES.get(name, {})
    match name:
        case "edit" | "withdraw" | "send_now" | "stop" | "take_over" | "status":
            await hanging(client, name)
            ids["id"] = (await client.send(name, "waits")).id
        case "resume" | "release" | "dismiss":
            await hanging(client, name)
            await client.send(name, "is held")
            await client.stop(name)
        case "resolve":
            body = {"step": (await blocked(client, name)).uncertain[0].id, "outcome": "done"}
        case "answer" | "ai_sdk_stream":
            await client.send(name, "ask")
            lane = await lane_when(client, name, lambda lane: lane.questions)
            body = {"question": lane.questions[0].id, "answer": "yes"}
        case "cancel_job":
            await client.wait(await client.send(name, "spawn hang"))
            ids["id"] = (await client.status(name)).jobs[0].id
        case "hand_back":
            await client.post(name, "hi")
            await client.take_over(name)
        case "unschedule":
            await client.schedule(name, "timer", "hi", after=3600)
        case _ if name in outgoing:
            ids["id"] = outgoing[name]
        case _ if "{conversation}" in template:
            file = {"media_type": "text/plain", "data": b"hi"}
            message = await client.wait(await client.send(name, "hi", attachments=[file]))
            ids["id"] = message.attachments[0].id if name == "attachment" else message.id
            body = {"turn": message.turn} if name == "rewind" else body
    return {"path": {key: ids[key] for key in re.findall(r"{(\w+)}", template)}, "body": body}


@pytest.mark.timeout(3600 if EXAMPLES else 300)
async def test_every_operation_succeeds_and_no_request_gets_an_undocumented_answer(tmp_path):
    outgoing = await refused_posts(tmp_path / "turnlane.db")
    with Server(tmp_path, *SCRIPTED) as server:
        paths = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()["paths"]
        templates = {one["operationId"]: path for path in paths for one in paths[path].values()}
        async with server.client() as client:
            seeds = {name: await seed(client, name, at, outgoing) for name, at in templates.items()}
        (tmp_path / "seeds.json").write_text(json.dumps(seeds))
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--checks", ",".join(CHECKS)]
        command += [f"--exclude-operation-id={name}" for name in ENDLESS]
        command += ["--request-timeout", "30", "--suppress-health-check", "all", "--no-color"]
        if EXAMPLES:
            command += ["--max-examples", EXAMPLES, "--phases", "coverage,fuzzing"]
        else:
            command += ["--max-examples", "10", "--phases", "fuzzing", "--seed", "8"]
        env = environment(SCHEMATHESIS_HOOKS="tests.http.openapi_hooks")
        ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        print(ran.stdout, ran.stderr)
        assert ran.returncode == 0
        assert '"level": "error"' not in server.log
    assert templates.keys() - set((tmp_path / "reached").read_text().split()) == ENDLESS
