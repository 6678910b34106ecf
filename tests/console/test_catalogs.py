import json
import re
from importlib.resources import files
from pathlib import Path
from typing import get_args

import pytest

from tests.support.server import ROOT
from turnlane.core import types

STATIC = Path(str(files("turnlane.doors.http.console") / "static"))
CATALOGS = {path.stem: json.loads(path.read_bytes()) for path in STATIC.glob("catalogs/*.json")}
ENGLISH = CATALOGS["en"]["strings"]
SOURCE = "".join(path.read_text(encoding="utf-8") for path in STATIC.rglob("*.js"))


def placeholders(strings: dict[str, str]) -> dict[str, set[str]]:
    return {key: set(re.findall(r"\{\w+\}", text)) for key, text in strings.items() if text.strip()}


@pytest.mark.parametrize("language", sorted(CATALOGS.keys() - {"en"}))
def test_a_translation_is_marked_and_has_every_key_and_placeholder(language):
    assert CATALOGS[language]["translation"] == "model-translated"
    assert placeholders(CATALOGS[language]["strings"]) == placeholders(ENGLISH)


def test_each_of_the_twelve_languages_on_offer_has_a_catalog():
    offered = re.search(r"LANGUAGES = \{(.*?)\}", SOURCE, re.S)[1]
    assert set(re.findall(r"(\w+):", offered)) == CATALOGS.keys()
    assert len(CATALOGS) == 12


def test_every_key_that_the_code_names_is_in_the_catalog():
    groups = "|".join({key.split(".")[0] for key in ENGLISH})
    named = set(re.findall(rf'(?<!\bh\()(?<!== )"((?:{groups})\.[a-z_.]+)"', SOURCE))
    assert len(named) > 100
    updates = set(re.findall(r"`(\w+\.\w+)`", (ROOT / "docs/http.md").read_text("utf-8")))
    assert named - {"policy.drain", "policy.recovery"} - updates - ENGLISH.keys() == set()


@pytest.mark.parametrize(
    ("group", "names"),
    [
        ("state", types.LaneState),
        ("state", get_args(types.JobState)[1]),
        ("wait", types.Reason),
        ("cause", types.Cause),
        ("attention", types.Attention),
        ("kind", types.ItemKind),
        ("mode", types.Mode),
        ("step", types.Resolution),
    ],
)
def test_every_name_that_the_server_can_send_has_words(group, names):
    assert {f"{group}.{name}" for name in get_args(names)} <= ENGLISH.keys()


def test_every_update_in_the_manual_has_words():
    table = (ROOT / "docs/http.md").read_text().partition("| Type | Fields")[2].partition("\n\n")[0]
    types = {
        name
        for row in table.splitlines()
        for name in re.findall(r"`(\w+\.\w+)`", row.split("|")[1])
    }
    assert len(types) > 50
    assert {name for name in types if f"update.{name}" not in ENGLISH} == {
        "turn.activity",
        "turn.delta",
    }
