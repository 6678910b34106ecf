"""The table of vectors names real tests, and the manual's config file loads."""

import re
import tomllib
from pathlib import Path

from turnlane.doors.mcpl import Mcpl

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
VARIANTS = ["1a", "15a", *(f"27{letter}" for letter in "abcdefghij"), "34a", "34b", "34c"]


def test_each_vector_has_a_test_that_exists_or_a_reason():
    rows = re.findall(r"^\| (\d+[a-j]?) \|(.*)$", (DOCS / "mcpl-vectors.md").read_text(), re.M)
    suite = "".join(path.read_text() for path in HERE.glob("test_vectors_*.py"))
    assert sorted(label for label, _ in rows) == sorted([*map(str, range(1, 50)), *VARIANTS])
    for label, row in rows:
        named = re.findall(r"`(test_\w+)`", row)
        assert named or "Does not apply: " in row, label
        assert [name for name in named if f"def {name}(" not in suite] == [], label


def test_the_sources_in_the_manual_are_valid():
    (config,) = re.findall(r"```toml\n(.*?)```", (DOCS / "mcpl.md").read_text(), re.S)
    doors = [Mcpl(name, **fields) for name, fields in tomllib.loads(config)["sources"].items()]
    assert [(door.source, door.policy.window) for door in doors] == [("folder", 1.5), ("chat", 3)]
