"""A program written against a release keeps working: no public name goes, or changes its shape.

To add a name, add its line to names.txt. `python -m tests.release.test_names` prints them all.
"""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import click
import msgspec

import turnlane
from turnlane.agents.langgraph import SourceTools
from turnlane.core import policy, types
from turnlane.doors import Door, chat
from turnlane.testing.doors import ChatContract

ELSEWHERE = [
    "agents.acp:adapt",
    "agents.langgraph:adapt",
    "agents.langgraph:source_tools",
    "agents.openai_agents:adapt",
    "agents.pydantic_ai:adapt",
    *(f"doors:{name}" for name in ("Port", "Repeated")),
    *(f"doors.chat:{name}" for name in chat.__all__),
    "doors.discord:Discord",
    "doors.slack:Slack",
    *(f"testing.doors:{name}" for name in ("FakePlatform", "Sent")),
    *(f"testing:{name}" for name in ("Finding", "Rig", "crash_at_each_commit")),
    "tools:Escalation",
    "doors.mcpl:Event",
    "doors.mcpl:Mcpl",
    "doors.mcpl:Route",
    "doors.telegram:Telegram",
    "tools:Jobs",
    "tools:Timers",
]
#: What makes a class a door is between it and the runtime.
DOOR = {"attach", "deliver", "name", "policy", "render", "run", "tools"}
#: The doors call these. The manual does not give them.
INTERNAL = ("Inbox.measure(", "Policy.of(", "Rules.changed(")


def shape(function):
    parameters = [
        p.replace(annotation=p.empty, default=... if inspect.isfunction(p.default) else p.default)
        for p in inspect.signature(function).parameters.values()
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    return str(inspect.Signature(parameters))


def of_class(name, cls):
    if issubclass(cls, BaseException):
        yield f"{name} {getattr(cls, 'code', 'exception')}"
        return
    if issubclass(cls, msgspec.Struct):
        yield from (f"{name}.{field}" for field in cls.__struct_fields__)
    elif cls.__name__ not in ("Turn", "Port", "FakePlatform"):
        yield f"{name}{shape(cls)}"
    if cls is not chat.ChatDoor and issubclass(cls, chat.ChatDoor):
        return
    for member, value in inspect.getmembers(cls):
        if not member.startswith("_") and not (".doors." in cls.__module__ and member in DOOR):
            if inspect.isroutine(value):
                yield f"{name}.{member}{shape(value)}"
            elif isinstance(value, property):
                yield f"{name}.{member}"


def python_names():
    found = {name: getattr(turnlane, name) for name in turnlane.__all__}
    for module, _, name in (place.partition(":") for place in ELSEWHERE):
        found[f"{module}.{name}"] = getattr(importlib.import_module(f"turnlane.{module}"), name)
    yield f"agents.langgraph.{SourceTools.__name__}"  # its members are LangChain's
    yield from (f"doors.{Door.__name__}", f"testing.doors.{ChatContract.__name__}")
    returned = [policy.Rules, *vars(types).values()]
    found |= {c.__name__: c for c in returned if hasattr(c, "__struct_fields__")}
    for name, value in found.items():
        yield from of_class(name, value) if inspect.isclass(value) else [f"{name}{shape(value)}"]


def command_names():
    from turnlane.doors.cli import turnlane as cli

    context = click.Context(cli)
    for name in cli.list_commands(context):
        yield f"turnlane {name}"
        for parameter in cli.get_command(context, name).params:
            yield f"turnlane {name} {' '.join(parameter.opts)}"


def route_names():
    from turnlane.doors.http.openapi import document

    for path, methods in document()["paths"].items():
        yield from (f"{method.upper()} {path}" for method in methods)


def public_names():
    names = {*python_names(), *command_names(), *route_names()}
    return sorted(name for name in names if not name.startswith(INTERNAL))


def test_the_public_names_are_those_that_are_pinned():
    assert public_names() == Path(__file__).with_name("names.txt").read_text().splitlines()


def test_the_library_alone_imports_no_web_framework_and_no_model_sdk():
    program = "import sys, turnlane; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    heavy = {"starlette", "uvicorn", "httpx", "asyncpg", "pydantic", "openai", "langchain"}
    assert "turnlane.inbox.inbox" in loaded.split()
    assert not heavy & set(loaded.split())


if __name__ == "__main__":
    print(*public_names(), sep="\n")
