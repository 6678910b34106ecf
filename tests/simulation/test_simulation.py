"""A quick share of the simulator's seeds, and proof that it replays and can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from simulation.planted import FAULTS
from simulation.world import run

#: Where the hunt for a rare fault begins, to save time. `python -m simulation.planted` names them.
LIKELY_SEEDS = {
    "lost_wake": 69,
    "new_identity": 36,
    "no_fence": 306,
    "repeated_result": 52,
    "stale_summary": 44,
}
#: A worker thaws with an attempt that has a head start, and whose lane another worker has taken.
THAWED_HEAD_START = 3_000_067


@pytest.mark.parametrize("seed", [*range(1, 9), THAWED_HEAD_START])
def test_the_promises_hold_under_faults(seed):
    outcome = run(seed)
    assert outcome.broken is None, f"Replay it: python -m simulation --trace --seed {seed}"
    assert outcome.commands > 0


@pytest.mark.parametrize("seed", [1, 2])
def test_a_seed_replays_line_for_line_in_another_process(seed):
    lines = []
    run(seed, lines.append)
    replay = subprocess.run(
        [sys.executable, "-m", "simulation", "--trace", "--seed", str(seed)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.splitlines()[:-1] == lines
    assert len(lines) > 1000


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.wrapper.__name__)
def test_a_planted_fault_is_caught(fault):
    assert fault.hunt(LIKELY_SEEDS.get(fault.wrapper.__name__, 1)) is not None
