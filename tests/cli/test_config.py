"""The config file: as people save it, wrong, and mangled."""

import random

import pytest

from tests.http.agents import scripted
from tests.http.test_bodies import mangled
from turnlane import Invalid, Policy
from turnlane.doors.cli import config

SAMPLE = """\
# Für das Büro
[policy]
preset = "unattended"
window = 2
turn_timeout = "none"

[telegram]
allow = [12345]

[telegram.policy]
window = 0.5

[sources.editor]
url = "ws://127.0.0.1:9000"
conversation = "büro-{channel}"
grant = ["pushEvents"]

[sources.files]
command = ["node", "server.js"]
conversation = "files"
legacy = true

[sources.files.policy]
preset = "attended"

[tools]
timezone = "Europe/Paris"
jobs = true
agent = "research"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", "123:abc")

    def loaded(content, preset=None):
        path = tmp_path / "my.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(path, preset)

    return loaded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_it_reads_the_same_however_it_was_saved(load, encoding, line_end):
    loaded = load(SAMPLE.replace("\n", line_end).encode(encoding))
    assert loaded.policy == Policy("unattended", window=2, turn_timeout=None)
    assert {door.name: door.policy for door in loaded.doors} == {
        "telegram": Policy("unattended", window=0.5),
        "mcpl:editor": Policy("unattended"),
        "mcpl:files": Policy("attended"),
    }


def test_the_preset_is_the_options_or_the_files_or_attended(load):
    assert load("").policy == Policy("attended")
    assert load("[policy]\nwindow = 3").policy == Policy("attended", window=3)
    assert load(SAMPLE, "attended").policy == Policy("attended", window=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prot = 1", "`prot`"),
        ("[polcy]", "Did you mean `policy`?"),
        ("[policy]\nself = 1", "`policy.self`"),
        ('[policy]\nwindow = "1.5"', "window"),
        ("[policy]\nwindow = nan", "window"),
        ("[policy]\npreset = []", "preset"),
        ('policy = "attended"', "Write it as [policy]"),
        ("[telegram]", "`allow`"),
        ("[telegram]\nallow = [1]\nalow = 1", "`telegram.alow`"),
        ('[telegram]\nallow = [1]\ntoken = "1:secret"', "TELEGRAM_BOT_TOKEN"),
        ("[telegram]\nallow = [1]\n[telegram.policy]\nwait = 1", "`telegram.policy.wait`"),
        ('[sources]\nurl = "ws://127.0.0.1"', "`sources.url` must be a table"),
        ('[sources.e]\nconversation = "c"', "[sources.e]"),
        ('[sources.e]\nurl = "ws://127.0.0.1"\nroute = 1', "`sources.e.route`"),
        ('[tools]\ntimezone = "Paris"', "[tools]: There is no time zone 'Paris'"),
        ('[tools]\njobs = "no"', "jobs"),
        ("[tools]\ntimer = true", "Did you mean `timers`?"),
        ("[agents]\nresearch = 1", "`agents.research` must name a function"),
        ('[agents]\nresearch = "absent:agent"', "agents.research absent:agent: there is no module"),
        ("[policy]\nwindow = 1,5", "line 2"),
        ("a = " + "[" * 5000, "TOML"),
        ("\n# Büro".encode("cp1252"), "Line 2 is not UTF-8"),
        ("#" * 2**21, "1 MiB"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_mistake_is_named_with_its_file(load, content, cause):
    with pytest.raises(Invalid, match=r"my\.toml") as refused:
        load(content)
    assert cause in str(refused.value)
    assert "secret" not in str(refused.value)


def test_a_bare_tools_table_offers_all_and_agents_are_imported(load):
    def kinds(content):
        return [type(toolset).__name__ for toolset in load(content).tools]

    assert (kinds(""), kinds("[tools]")) == ([], ["Timers", "Jobs"])
    assert kinds("[tools]\ntimers = false") == ["Jobs"]
    assert load('[agents]\nresearch = "tests.http.agents:scripted"').agents == {
        "research": scripted
    }


def test_a_named_file_must_exist(tmp_path):
    for path in (tmp_path / "absent.toml", tmp_path):
        with pytest.raises(Invalid, match="Cannot read"):
            config.load(path)


VALUES = ["1", "-1", "1.5", "inf", "true", '""', '"x"', '"\\u0000"', '"ws://["', '"{0}{"', "[]"]
VALUES += ["[1]", '["a", 1]', "[[]]", "[{}]", "{}", "{a = 1}", "2026-01-01", "9" * 30]


def test_no_value_or_mangling_gives_anything_but_a_config_or_its_cause(load):
    lines = SAMPLE.splitlines()
    retyped = [
        SAMPLE.replace(line, f"{line.partition('=')[0]}= {value}").encode()
        for line in lines
        if "=" in line
        for value in VALUES
    ]
    dice, outcomes = random.Random(8), set()
    for content in retyped + [mangled(SAMPLE.encode(), dice) for _ in range(1500)]:
        try:
            outcomes.add(type(load(content)))
        except Invalid:
            outcomes.add(Invalid)
    assert outcomes == {config.Config, Invalid}
