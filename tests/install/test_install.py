"""The package as a user gets it: with no extra, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

from tests.support.server import ROOT

pytestmark = pytest.mark.timeout(600)

EXAMPLE = """
import asyncio
from turnlane import Inbox, Turn

async def agent(turn: Turn) -> str:
    return f"You said: {turn.text}"

async def main():
    async with Inbox("chat.db", agent, policy="unattended") as inbox:
        message = await inbox.send("chat-1", "hello")
        print((await inbox.wait(message)).reply)

asyncio.run(main())
"""
ENV = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "TURNLANE_", "GIT_"))}


def run(folder, *command, check=True, **env):
    ran = subprocess.run(command, cwd=folder, env=ENV | env, capture_output=True, text=True)
    assert not check or ran.returncode == 0, ran.stderr
    return ran


@pytest.fixture(scope="module")
def source(tmp_path_factory) -> Path:
    """The package's files as they are now, committed in a repository of their own."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for path in ROOT.iterdir():
        if path.is_file() and path.stem in ("pyproject", "README", "LICENSE", ".gitignore"):
            shutil.copy(path, folder)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=no"]
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(folder, *git, *command)
    return folder


def installed(folder: Path, requirement: str) -> Path:
    uv = find_uv_bin()
    run(folder, uv, "venv", "--python", sys.executable, "env")
    run(folder, uv, "pip", "install", "-p", "env", "-c", ROOT / "constraints.txt", requirement)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def plain(source, tmp_path_factory) -> Path:
    """The `bin` of an environment that holds the built wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    run(source, find_uv_bin(), "build", "--wheel", "--python", sys.executable, "-o", folder)
    return installed(folder, str(next(folder.glob("*.whl"))))


def test_the_example_runs_from_a_wheel(plain, tmp_path):
    assert run(tmp_path, plain / "python", "-c", EXAMPLE).stdout == "You said: hello\n"
    assert list(plain.parent.glob("lib/*/site-packages/turnlane/py.typed"))


def test_the_example_runs_from_a_git_url(source, tmp_path):
    programs = installed(tmp_path, f"git+{source.as_uri()}")
    assert run(tmp_path, programs / "python", "-c", EXAMPLE).stdout == "You said: hello\n"


def test_a_plain_install_serves_the_demo_and_the_console_and_chats(plain, tmp_path):
    command = [plain / "turnlane", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline().decode())[0]
            sent = run(tmp_path, plain / "turnlane", "send", "c", "hi", "--wait", "--url", url)
            assert "demo" in sent.stdout
            for path in ("/", "/metrics", "/openapi.json"):
                assert httpx.get(url + path, trust_env=False, timeout=60).status_code == 200
            run(tmp_path, plain / "python", "-c", "import turnlane.doors.cli.chat.screen")
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("extra", "args"),
    [
        ("pydantic-ai", ["serve", "--model", "openai:gpt-5"]),
        ("postgres", ["serve", "--port", "0", "--db", "postgresql:///absent"]),
        ("acp", ["serve", "--acp-agent", "true"]),
        ("acp", ["acp"]),
        ("mcp", ["mcp"]),
    ],
)
def test_a_missing_extra_names_its_install_command(plain, tmp_path, extra, args):
    ran = run(tmp_path, plain / "turnlane", *args, check=False)
    (line,) = ran.stderr.splitlines()
    assert f'pip install "turnlane[{extra}]"' in line
    assert ran.returncode == 1


@pytest.mark.parametrize("module", ["pydantic_ai", "langgraph", "openai_agents"])
def test_an_adapter_names_its_extra(plain, tmp_path, module):
    ran = run(tmp_path, plain / "python", "-c", f"import turnlane.agents.{module}", check=False)
    assert f'pip install "turnlane[{module.replace("_", "-")}]"' in ran.stderr
