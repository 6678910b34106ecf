"""The examples and tables of docs/http.md and docs/cli.md are true."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.support.server import DEADLINE_S, ROOT, environment
from turnlane.core.errors import BY_CODE
from turnlane.doors.cli import config
from turnlane.doors.cli.chat.typed import COMMANDS
from turnlane.doors.cli.serve import serve
from turnlane.doors.http.routes import OPERATIONS

HTTP = (ROOT / "docs/http.md").read_text(encoding="utf-8")
CLI = (ROOT / "docs/cli.md").read_text(encoding="utf-8")


def examples(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.mark.parametrize(
    ("program", "example", "printed"),
    [
        (["sh", "-ec"], *examples(HTTP, "sh"), '"reply":"echo hello"'),
        (["sh", "-ec"], *examples(CLI, "sh"), "echo hello\nchat-3 (attended)\n  main: idle\n"),
        ([sys.executable, "-c"], examples(HTTP, "python")[1], "echo hello\n"),
    ],
    ids=["curl", "commands", "client"],
)
def test_an_example_runs_against_a_server(server, tmp_path, program, example, printed):
    env = environment(TURNLANE_URL=server.url, no_proxy="127.0.0.1")
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    command = [*program, example.replace("http://127.0.0.1:8470", server.url)]
    output = subprocess.check_output(command, cwd=tmp_path, env=env, text=True, timeout=DEADLINE_S)
    assert printed in output


def test_the_mounted_example_lets_a_user_into_their_own_conversation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.py").write_text(examples(HTTP, "python")[0])
    with TestClient(runpy.run_path("shop.py")["app"], cookies={"session": "cookie-of-ann"}) as ann:
        ann.post("/inbox/v1/conversations/ann/messages", json={"id": "m", "text": "hi"})
        answered = ann.get("/inbox/v1/conversations/ann/messages/m?wait=60").json()
        assert answered["reply"] == "You said: hi"
        assert ann.get("/inbox/v1/conversations/bob").status_code == 403


def test_the_example_config_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "123:abc")
    (tmp_path / "turnlane.toml").write_text(*examples(CLI, "toml"))
    loaded = config.load(tmp_path / "turnlane.toml")
    assert (loaded.policy.capacity, len(loaded.doors)) == (32, 2)


def test_every_route_error_and_update_type_is_listed():
    base = "/v1/conversations/{conversation}"
    names = {f"{each.method} {each.path.removeprefix(base) or base}" for each in OPERATIONS}
    core = "".join(path.read_text() for path in (ROOT / "src/turnlane/core").rglob("*.py"))
    kinds = (
        "message|event|feedback|turn|step|question|timer|job|lane|notice|outbox|policy|conversation"
    )
    types = set(re.findall(rf'"((?:{kinds})\.[a-z]+)"', core))
    assert len(types) > 30
    assert [name for name in names | types | set(BY_CODE) if f"`{name}`" not in HTTP] == []


def test_every_server_option_and_slash_command_is_listed():
    names = [option.opts[0] for option in serve.params] + [f"/{name}" for name in COMMANDS]
    assert [name for name in names if f"`{name}" not in CLI] == []
