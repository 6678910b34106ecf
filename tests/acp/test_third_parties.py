"""acpx as the client, and the TypeScript SDK's example as the agent. `npm ci` installs both."""

import json
import shlex
import subprocess

import pytest

from tests.acp.peers import DEADLINE_S, HERE, lane_once
from tests.support.server import TURNLANE, Server, environment

pytestmark = pytest.mark.node

MODULES = HERE / "node_modules"
EXAMPLE = shlex.join(["node", str(MODULES / "@agentclientprotocol/sdk/dist/examples/agent.js")])


@pytest.fixture(autouse=True)
def installed():
    assert MODULES.exists(), "Run `npm ci` in tests/acp, or use `make test`."


def acpx(server, home, permissions, text):
    """The reply that acpx shows for one prompt."""
    options = ["--agent", shlex.join([*TURNLANE, "acp"]), permissions, "--format", "json"]
    done = subprocess.run(
        [MODULES / ".bin/acpx", *options, "exec", text],
        cwd=home,
        env=environment(TURNLANE_URL=server.url, HOME=str(home)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_S,
    )
    frames = [json.loads(line) for line in done.stdout.splitlines()]
    assert {"stopReason": "end_turn"} in [frame.get("result") for frame in frames], done
    updates = [
        each["params"]["update"] for each in frames if each.get("method") == "session/update"
    ]
    return "".join(
        each["content"]["text"]
        for each in updates
        if each["sessionUpdate"] == "agent_message_chunk"
    )


@pytest.mark.parametrize(
    ("permissions", "text", "reply"),
    [
        ("--approve-all", "choose", "You chose Yes."),
        ("--deny-all", "choose", "You chose No."),
    ],
)
def test_acpx_talks_to_the_server(server, tmp_path, permissions, text, reply):
    assert acpx(server, tmp_path, permissions, text) == reply


async def test_the_example_agent_is_queued_for_stopped_and_asked_about(tmp_path):
    with Server(tmp_path, "--acp-agent", EXAMPLE) as server:
        client = server.client()
        await client.send("c", "first")
        second = await client.send("c", "second")
        lane = await lane_once(client, "c", lambda lane: lane.turn and lane.turn.partial)
        assert lane.queued == 1  # sent on at once, it would have aborted the first
        await client.stop("c", queue="keep")

        lane = await lane_once(client, "c", lambda lane: lane.state == "asking")
        (question,) = lane.questions
        assert "Modifying critical configuration file" in question.text
        await client.answer("c", question.id, "Skip this change")
        reply = (await client.wait(second, DEADLINE_S)).reply
        assert reply.endswith("I'll skip the configuration update.")
        kinds = [item.kind for item in (await client.transcript("c")).items]
        assert kinds == ["message", "partial", "message", "reply"]


def test_acpx_reaches_the_example_agent_through_both_directions(tmp_path):
    with Server(tmp_path, "--acp-agent", EXAMPLE) as server:
        reply = acpx(server, tmp_path, "--approve-all", "hello")
    assert reply.startswith("I'll help you with that.")
    assert reply.endswith("The changes have been applied.")
