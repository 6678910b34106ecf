"""The counts that a process keeps of its own commits."""

from bisect import bisect_left
from collections import Counter

from turnlane.core.machine.batch import Batch

#: The upper bounds, in seconds, of the buckets that commit times are counted in.
COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_OUTCOMES = {f"turn.{name}": name for name in ("completed", "failed", "interrupted", "retrying")}


class Tally:
    """What this process has committed since it started."""

    def __init__(self) -> None:
        self.turns: Counter[str] = Counter(dict.fromkeys(_OUTCOMES.values(), 0))
        #: One count a bucket, and a last one for longer commits.
        self.commits = [0] * (len(COMMIT_BUCKETS) + 1)
        self.commit_seconds = 0.0
        self.failures = 0

    def committed(self, seconds: float, batch: Batch) -> None:
        self.commits[bisect_left(COMMIT_BUCKETS, seconds)] += 1
        self.commit_seconds += seconds
        for state in batch.changed():
            for update in state.updates:
                if update.type in _OUTCOMES:
                    self.turns[_OUTCOMES[update.type]] += 1

    def failed(self) -> None:
        self.failures += 1
