"""The OpenAPI document, held against the real server by schemathesis.

`TURNLANE_FUZZ_EXAMPLES=500` makes a long run with a fresh seed.
"""

import os
import subprocess
import sys

import pytest

from tests.http.watching import SCRIPTED, blocked, hanging
from tests.support.server import Server

EXAMPLES = os.environ.get("TURNLANE_FUZZ_EXAMPLES")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
# Often a real conversation and message, so that more than `not_found` is tried; never a long wait.
HOOKS = """
import zlib
import schemathesis

@schemathesis.hook
def before_call(context, case, **options):
    path = case.path_parameters or {}
    pick = zlib.crc32(repr((path, case.body)).encode()) % 4
    erases = case.operation.label == "DELETE /v1/conversations/{conversation}"
    if "conversation" in path and pick and not erases:
        path["conversation"] = "blocked" if pick == 1 else "busy"
        if "id" in path and pick == 2:
            path["id"] = "m"
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = "0.01"
"""


@pytest.mark.timeout(3600 if EXAMPLES else 300)
async def test_no_generated_request_fails_or_gets_an_undocumented_answer(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    with Server(tmp_path, *SCRIPTED) as server:
        client = server.client()
        await hanging(client, "busy")
        await client.send("busy", "waits", id="m")
        await blocked(client, "blocked")
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--checks", ",".join(CHECKS), "--exclude-path-regex", "/updates$"]
        command += ["--request-timeout", "30", "--suppress-health-check", "all", "--no-color"]
        if EXAMPLES:
            command += ["--max-examples", EXAMPLES, "--phases", "coverage,fuzzing"]
        else:
            command += ["--max-examples", "10", "--phases", "fuzzing", "--seed", "8"]
        env = os.environ | {"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)}
        ran = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        print(ran.stdout, ran.stderr)
        assert ran.returncode == 0
        assert '"level": "error"' not in server.log
