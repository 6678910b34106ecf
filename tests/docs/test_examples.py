"""The Python in the README and the manual works as printed, and their links lead somewhere.

A block with `asyncio.run(` in it is a whole program, and is run in an empty folder. If "It
prints:" and a text block follow it, that is its output. Any other block is compiled, and what it
imports from turnlane must exist. A comment on the line before a block changes this:
`<!-- run -->`, `<!-- pytest -->`, `<!-- not run: why -->`, or `<!-- file: name.py -->`, which puts
the block in the folder of the page's programs.

A program that names the default server is given one of its own instead. One that names any other
address is not run, and fails, since the test would reach something that it did not start.
"""

import ast
import importlib
import os
import re
import runpy
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from tests.support.server import Server
from turnlane.doors.cli import config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<directive>[^\n]*?) -->\n+)?"
    r"^ *```python\n(?P<code>.*?)^ *```$"
    r"(?:\s*It prints:\s*^```text\n(?P<prints>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
DEFAULT_SERVER = "http://127.0.0.1:8470"
SETTINGS = re.compile(r"TURNLANE_|OPENAI_|ANTHROPIC_|LANGSMITH_|LANGCHAIN_|TELEGRAM_")
OFFLINE = {"PYDANTIC_AI_NO_BANNER": "1", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


@dataclass
class Block:
    page: str
    line: int
    directive: str
    code: str
    prints: str | None

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"

    @property
    def runs(self) -> bool:
        whole = "asyncio.run(" in self.code and not self.directive.startswith("not run")
        return whole or self.directive == "run"


def blocks():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for found in BLOCK.finditer(text):
            line = text.count("\n", 0, found.start("code"))
            code = textwrap.dedent(found["code"])
            yield Block(page.name, line, found["directive"] or "", code, found["prints"])


BLOCKS = list(blocks())


def save_files(page: str, folder: Path) -> None:
    for block in BLOCKS:
        if block.page == page and block.directive.startswith("file: "):
            (folder / block.directive.removeprefix("file: ")).write_text(block.code, "utf-8")


@pytest.fixture
def program(block, tmp_path_factory):
    if "asyncio.run(" in block.code:
        assert "://" not in block.code.replace(DEFAULT_SERVER, ""), "Mark it <!-- not run: why -->"
    if DEFAULT_SERVER not in block.code:
        yield block.code
        return
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield block.code.replace(DEFAULT_SERVER, server.url)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.runs], ids=str)
def test_a_program_runs_and_prints_what_its_page_says(block, program, tmp_path):
    save_files(block.page, tmp_path)
    (tmp_path / "example.py").write_text(program, "utf-8")
    env = {name: value for name, value in os.environ.items() if not SETTINGS.match(name)}
    done = subprocess.run(
        [sys.executable, "example.py"],
        cwd=tmp_path,
        env=env | OFFLINE,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    if block.prints is not None:
        assert done.stdout == block.prints, done.stderr


@pytest.mark.parametrize("block", [block for block in BLOCKS if not block.runs], ids=str)
def test_a_fragment_compiles_and_imports_only_what_exists(block):
    for node in ast.walk(ast.parse(block.code, str(block))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("turnlane"):
            module = importlib.import_module(node.module)
            assert [name.name for name in node.names if not hasattr(module, name.name)] == []


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.directive == "pytest"], ids=str)
def test_a_test_passes(block, tmp_path):
    (tmp_path / "test_example.py").write_text(block.code, "utf-8")
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "page", ["first-agent.md", "support-agent.md", "assistant.md", "coding-agent.md"]
)
def test_the_tutorials_programs_are_found(page):
    assert any(block.runs and block.prints for block in BLOCKS if block.page == page)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, whose modules can be imported until the test ends."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def test_the_support_app_serves_a_customer_and_the_staff(folder):
    save_files("support-agent.md", folder)
    chat = "/chat/v1/conversations/ann"
    with TestClient(runpy.run_path("shop.py")["app"], cookies={"user": "ann"}) as browser:
        browser.post(f"{chat}/messages", json={"id": "m1", "text": "I want a person"})
        assert browser.get(f"{chat}/messages/m1?wait=60").json()["state"] == "answered"
        assert browser.get("/chat/v1/conversations/bob").status_code == 403
        assert browser.get("/chat/").status_code == 403
        browser.cookies = {"user": "staff"}
        assert browser.get("/chat/").status_code == 200
        assert browser.get(chat).json()["attention"] == ["operator"]


def test_the_assistants_config_loads(folder, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "123:abc")
    save_files("assistant.md", folder)
    page = (ROOT / "docs/assistant.md").read_text("utf-8")
    (folder / "turnlane.toml").write_text("".join(re.findall(r"```toml\n(.*?)```", page, re.S)))
    loaded = config.load(folder / "turnlane.toml")
    assert (loaded.policy.preset, len(loaded.doors)) == ("unattended", 1)
    assert list(loaded.agents) == ["research"]


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_has_every_page():
    index = prose(ROOT / "docs/README.md")
    assert {page.name for page in PAGES if f"]({page.name})" not in index} == {"README.md"}
