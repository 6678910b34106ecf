"""What the property tests of the parsers share.

`TURNLANE_FUZZ_EXAMPLES=5000` makes a long run with a fresh seed.
"""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EXAMPLES = os.environ.get("TURNLANE_FUZZ_EXAMPLES")


def seeded(examples):
    return settings(
        max_examples=int(EXAMPLES or examples),
        derandomize=not EXAMPLES,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def joined(*pieces, most=8):
    """Text made of these pieces, which reach a parser's corners sooner than any character does."""
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


AWKWARD = ("", " ", "\0", "\n", "/", ".", "_", "-1", "²", "٣", "🙂", "9" * 20, "x" * 300)
TEXT = st.sampled_from(AWKWARD) | st.text(st.characters(max_codepoint=0x2FFF), max_size=8)
#: Python's callers can also give half of a surrogate pair, and more digits than `int` takes.
ANY_TEXT = TEXT | st.sampled_from(["\ud800", "9" * 5000])
SCALARS = st.sampled_from([True, False, 0, -1, 1.5, 1e308, 2**63 - 1]) | TEXT
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(TEXT, SCALARS, max_size=2)
JSON = VALUES | st.none()


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def damaged(draw, sound, values=JSON):
    """One of the `sound` documents, with up to two values replaced or removed at any depth."""
    document = copy.deepcopy(draw(st.sampled_from(sound)))
    for _ in range(draw(st.sampled_from([1, 1, 2, 0]))):
        if places := list(_places(document)):
            parent, key = places[draw(st.integers(0, len(places) - 1))]
            if draw(st.sampled_from([True, True, True, False])):
                parent[key] = draw(TEXT | values if isinstance(parent[key], str) else values)
            else:
                del parent[key]
    return document
