"""A head start under kills. Its conversations get the whole of the main audit, and this one.

Nobody stops a turn in them, so an attempt that is cancelled was ended by a further message.
"""

from collections.abc import Iterator

from torture.evidence import Evidence, Finding

CONVERSATIONS = ("early0", "early1", "early2")
WINDOW_S = 0.5


def audit(evidence: Evidence) -> Iterator[Finding]:
    """An attempt that a further message ended showed nothing, and had no effect."""
    superseded = {
        (line.conversation, line.turn, line.attempt)
        for line in evidence.of_kind("cancelled")
        if line.conversation in CONVERSATIONS
    }
    for line in evidence.of_kind("shown", "effect"):
        if (attempt := (line.conversation, line.turn, line.attempt)) in superseded:
            what = "showed its text" if line.kind == "shown" else "had its effect"
            yield Finding("unbidden", f"the provisional attempt {attempt} {what}")
