"""The real clients of the AI SDK and AG-UI, in Node, against a real server that is killed."""

import subprocess
from pathlib import Path

import pytest

from tests.support.server import Server

HERE = Path(__file__).parent

pytestmark = pytest.mark.node


@pytest.mark.parametrize(
    ("script", "flavour"), [("ai_sdk", "ai6"), ("ai_sdk", "ai7"), ("ag_ui", "ag-ui")]
)
def test_each_story_ends_with_the_clients_list_equal_to_the_transcript(script, flavour, tmp_path):
    with Server(tmp_path, "--agent", "tests.web.agents:agent", "--policy", "unattended") as server:
        command = ["node", HERE / f"{script}.mjs", server.url, tmp_path, flavour]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, text=True, **pipes) as node:
            if node.stdout.readline() == "kill\n":
                server.restart()
            printed, errors = node.communicate("serving\n")
    assert (node.returncode, printed.endswith(" stories\n")) == (0, True), errors
    assert "Traceback" not in server.log and '"level":"error"' not in server.log.lower()
