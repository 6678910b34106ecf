"""Reads the config file: the server's policy, doors, named agents and tools."""

import difflib
import importlib
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turnlane.core.errors import Invalid, TooLarge
from turnlane.core.limits import MIB, check_flag
from turnlane.core.policy import FIELDS, Policy
from turnlane.doors.cli import files
from turnlane.doors.cli.agent import imported
from turnlane.extras import required
from turnlane.runtime.turn import Agent, Toolset
from turnlane.tools import Escalation, Jobs, Timers

if TYPE_CHECKING:
    from turnlane.inbox.port import Door

DEFAULT_PATH = Path("turnlane.toml")

_CHATS = ("telegram", "slack", "discord")
_TABLES = ("policy", *_CHATS, "sources", "agents", "tools")
_TOOLS: dict[str, Any] = {
    "timers": True,
    "jobs": True,
    "escalate": False,
    "timezone": "UTC",
    "agent": None,
}
_POLICY_KEYS = ("preset", *FIELDS)
_CHAT_KEYS = ("allow", "api_url", "name", "policy")
_CHAT_TOKENS = {"token": "BOT_TOKEN", "bot_token": "BOT_TOKEN", "app_token": "APP_TOKEN"}
_SOURCE_KEYS = ("url", "command", "conversation", "grant", "legacy", "policy")


@dataclass(frozen=True)
class Config:
    """What the file sets up, as keywords for `Inbox`."""

    policy: Policy
    doors: list["Door"]
    agents: dict[str, Agent]
    tools: list[Toolset]


def load(path: Path | None, preset: str | None = None) -> Config:
    """The file at `path`, or else `turnlane.toml` if there is one. `preset` wins over the file's.

    Raises `Invalid` with the file's name and the key at fault, or `MissingExtra`.
    """
    if path is None and DEFAULT_PATH.exists():
        path = DEFAULT_PATH
    with _within(str(path)):
        tables = _table(_parsed(path) if path else {}, "", _TABLES)
        policy = _policy(tables.get("policy", {}), "policy", "attended", preset)
        doors = [door for kind in _CHATS for door in _chat_doors(kind, tables.get(kind, []))]
        sources = _table(tables.get("sources", {}), "sources")
        doors += [_source(name, table) for name, table in sources.items()]
        named = _table(tables.get("agents", {}), "agents")
        agents = {name: _agent(name, value) for name, value in named.items()}
        return Config(policy, doors, agents, _tools(tables["tools"]) if "tools" in tables else [])


def _parsed(path: Path) -> dict[str, Any]:
    text = files.decoded(files.read(path, MIB))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"It is not valid TOML: {error}. Correct it.") from None


def _table(value: object, name: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(f"`{name}` must be a table. Write it as [{name}], with its keys below.")
    for key in value:
        if keys is not None and key not in keys:
            close = difflib.get_close_matches(key.lower()[:100], keys, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"Use {', '.join(keys)}."
            raise Invalid(f"Unknown key `{f'{name}.' if name else ''}{key[:100]}`. {advice}")
    return value


def _policy(value: object, name: str, default: str, preset: str | None = None) -> Policy:
    fields = {"preset": default} | _table(value, name, _POLICY_KEYS)
    if preset:
        fields["preset"] = preset
    if fields.get("turn_timeout") == "none":  # TOML has no null.
        fields["turn_timeout"] = None
    with _within(f"[{name}]"):
        return Policy.of(fields)


def _door_fields(value: object, name: str, keys: Collection[str]) -> dict[str, Any]:
    table = _table(value, name, keys)
    return table | {"policy": _policy(table.get("policy", {}), f"{name}.policy", "unattended")}


def _chat_doors(kind: str, value: object) -> list["Door"]:
    """One table, or for several bots of a kind an array of them."""
    doors = []
    for table in value if isinstance(value, list) else [value]:
        for key in table if isinstance(table, dict) else ():
            if variable := _CHAT_TOKENS.get(key):
                place = f"{kind.upper()}_{variable}"
                raise Invalid(f"Unknown key `{kind}.{key}`. Put the token in {place}.")
        fields = _door_fields(table, kind, _CHAT_KEYS)
        if "allow" not in fields:
            raise Invalid(f'[{kind}] needs `allow`: a list of user or chat ids, or "everyone".')
        with required(kind):
            module = importlib.import_module(f"turnlane.doors.{kind}")
        with _within(f"[{kind}]"):
            doors.append(getattr(module, kind.title())(**fields))
    return doors


def _source(name: str, value: object) -> "Door":
    fields = _door_fields(value, f"sources.{name}", _SOURCE_KEYS)
    from turnlane.doors.mcpl import Mcpl

    with _within(f"[sources.{name}]"):
        return Mcpl(name, **fields)


def _agent(name: str, value: object) -> Agent:
    if not isinstance(value, str):
        raise Invalid(f'`agents.{name[:100]}` must name a function, as in "my_bot:agent".')
    return imported(value, f"agents.{name}")


def _tools(value: object) -> list[Toolset]:
    table = _TOOLS | _table(value, "tools", _TOOLS)
    with _within("[tools]"):
        offered: dict[str, Toolset] = {
            "timers": Timers(table["timezone"]),
            "jobs": Jobs(table["agent"]),
            "escalate": Escalation(),
        }
        for name in offered:
            check_flag(name, table[name])
    return [toolset for name, toolset in offered.items() if table[name]]


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, TooLarge) as error:
        raise Invalid(f"{place}: {error}") from None
