"""Any config file loads, or is refused with its name. Loading connects to nothing."""

import json

import pytest
from hypothesis import given

from tests.parsers.inputs import VALUES, damaged, seeded
from turnlane import Invalid
from turnlane.doors.cli import config

POLICY = {"preset": "unattended", "head_start": True, "agent": "a", "turn_timeout": "none"}
SOUND = [
    {"policy": POLICY},
    {"slack": {"allow": ["U012ABCDE"], "name": "s", "api_url": "http://127.0.0.1:1"}},
    {"discord": [{"allow": [123456789012345678], "policy": POLICY}]},
    {"telegram": [{"allow": "everyone", "name": "a"}, {"allow": [1], "name": "b"}]},
    {"agents": {"a": "tests.support.agents:echo"}},
    {"tools": {"timers": True, "escalate": True, "timezone": "Europe/Paris", "agent": "a"}},
]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SLACK_BOT", "SLACK_APP", "DISCORD_BOT", "TELEGRAM_BOT"):
            patch.setenv(f"{name}_TOKEN", "123:abc")
        yield tmp_path_factory.mktemp("config") / "turnlane.toml"


def load(path, tables):
    path.write_text("\n".join(f"{k} = {toml(v)}" for k, v in tables.items()), encoding="utf-8")
    return config.load(path)


@pytest.mark.parametrize("tables", SOUND)
def test_the_undamaged_files_load(path, tables):
    loaded = load(path, tables)
    assert loaded.doors or loaded.agents or loaded.tools or loaded.policy.head_start


@seeded(80)
@given(damaged(SOUND, VALUES))
def test_a_damaged_file_loads_or_is_refused_by_name(path, tables):
    try:
        load(path, tables)
    except Invalid as refusal:
        assert str(refusal).startswith(f"{path}: ")
