"""The MCP SDK's client, through a real `turnlane mcp`, in front of a real server."""

import json
import re
import sys
from contextlib import asynccontextmanager

import mcp
import msgspec
import pytest

from tests.acp.peers import DEADLINE_S, lane_once
from tests.support.server import ROOT, Server

TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("mcp"), {"TURNLANE_TOKEN": TOKEN}
    with Server(folder, "--agent", "tests.acp.peers:agent", env=env) as running:
        yield running


@asynccontextmanager
async def open_tools(url, token=TOKEN):
    """Starts the command that the manual's configuration gives."""
    (config,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    entry = json.loads(config)["mcpServers"]["turnlane"]
    command = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", entry["command"], *entry["args"]],
        env=entry["env"] | {"TURNLANE_URL": url, "TURNLANE_TOKEN": token},
    )
    async with mcp.Client(command, read_timeout_seconds=DEADLINE_S) as tools:
        yield tools


async def call(tools, name, **arguments):
    """A tool's data, and its words."""
    result = await tools.call_tool(name, arguments)
    assert not result.is_error, result.content
    data, words = (block.text for block in result.content)
    assert json.loads(data) == result.structured_content
    return result.structured_content, words


async def refusal(tools, name, **arguments):
    result = await tools.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


async def test_four_tools_send_list_and_read(server):
    async with open_tools(server.url) as tools:
        offered = {tool.name: tool for tool in (await tools.list_tools()).tools}
        assert {name: tool.input_schema.get("required") for name, tool in offered.items()} == {
            "list_conversations": None,
            "conversation_status": ["conversation"],
            "read_transcript": ["conversation"],
            "send_message": ["conversation", "text"],
        }
        for number, text in enumerate(["[1, 2]", "x" * 30_000]):
            send = {"conversation": "talk", "text": text, "id": str(number), "wait": DEADLINE_S}
            message, _ = await call(tools, "send_message", **send)
            assert (message["reply"], message["sender"]) == (f"re: {text}", "mcp")
        message, words = await call(tools, "send_message", **send)
        assert message["duplicate"]
        assert "nothing was added" in words

        listed, _ = await call(tools, "list_conversations", prefix="talk")
        assert [row["id"] for row in listed["items"]] == ["talk"]
        newest, words = await call(tools, "read_transcript", conversation="talk", limit=2)
        assert [item["omitted_characters"] for item in newest["items"]] == [10_000, 10_004]
        assert f"before={newest['next']}" in words
        older, _ = await call(tools, "read_transcript", conversation="talk", before=newest["next"])
        assert [item["text"] for item in older["items"]] == ["[1, 2]", "re: [1, 2]"]


async def test_held_is_reported_apart_from_queued_and_no_tool_starts_it(server):
    client = server.client()
    await client.send("held", "wait")
    await lane_once(client, "held", lambda lane: lane.state == "running")
    async with open_tools(server.url) as tools:
        _, words = await call(tools, "send_message", conversation="held", text="later", id="m")
        assert "It is queued" in words
        _, words = await call(tools, "conversation_status", conversation="held")
        assert "is running" in words
        assert "Queued messages: 1. Held messages: 0." in words

        await client.stop("held")
        await call(tools, "send_message", conversation="held", text="new", wait=DEADLINE_S)
        again = {"conversation": "held", "text": "later", "id": "m", "wait": DEADLINE_S}
        message, words = await call(tools, "send_message", **again)
        assert message["state"] == "held"
        assert "Do not wait for it" in words

        status, status_words = await call(tools, "conversation_status", conversation="held")
        assert status == msgspec.json.decode(msgspec.json.encode(await client.status("held")))
        listed, list_words = await call(tools, "list_conversations", prefix="held")
        for row, words in [
            (status["lanes"]["main"], status_words),
            (listed["items"][0], list_words),
        ]:
            assert (row["state"], row["queued"], row["held"]) == ("idle", 0, 1)
            assert "is idle: nothing is running" in words
            assert "Queued messages: 0. Held messages: 1. Held is not queued" in words
        transcript, _ = await call(tools, "read_transcript", conversation="held")
        assert "later" not in [item["text"] for item in transcript["items"]]


async def test_its_messages_share_the_queue_and_capacity_behind_feedback(server):
    client = server.client()
    await client.wait(await client.send("full", "hand over"), DEADLINE_S)
    await lane_once(client, "full", lambda lane: lane.turn.partial == "Delivering.")
    async with open_tools(server.url) as tools:
        for number in range(0, 16, 2):
            first = await client.send("full", str(number))
            await call(tools, "send_message", conversation="full", text=str(number + 1))
        assert "queue_full" in await refusal(tools, "send_message", conversation="full", text="16")
        await client.withdraw("full", first.id)
        await call(tools, "send_message", conversation="full", text="16")
    queue = (await client.status("full")).lanes["main"].queue
    assert [int(message.text) for message in queue] == [n for n in range(17) if n != 14]


async def test_a_refusal_reaches_the_model_with_its_cause(server):
    async with open_tools(server.url) as tools:
        assert "not_found" in await refusal(tools, "conversation_status", conversation="nowhere")
        assert "no '/'" in await refusal(tools, "read_transcript", conversation="../full")
        assert "limit" in await refusal(tools, "list_conversations", limit=0)
    async with open_tools(server.url, token="wrong") as tools:
        assert "unauthorized" in await refusal(tools, "list_conversations")


async def test_a_status_tells_of_a_join_its_job_and_the_timers(server):
    async with open_tools(server.url) as tools, server.client() as client:
        await client.schedule("waits", "tea", "Tea.", at="2099-01-01T00:00Z")
        await client.send("waits", "delegate")
        await lane_once(client, "waits", lambda lane: lane.questions)
        data, words = await call(tools, "conversation_status", conversation="waits")
    assert (data["jobs"][0]["state"], data["timers"][0]["name"]) == ("asking", "tea")
    assert "is joining" in words and "Job 'job'" in words and "Timers: 1, the next at 2099" in words


async def test_a_message_says_that_it_waits_for_an_operator(server):
    async with open_tools(server.url) as tools, server.client() as client:
        await client.post("taken", "Hello.")
        await client.take_over("taken", by="ann")
        _, words = await call(tools, "send_message", conversation="taken", text="hi")
    assert "waits for the operator" in words
