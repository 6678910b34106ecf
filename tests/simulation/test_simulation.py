"""A quick share of the simulator's seeds, and proof that it replays and can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from simulation.planted import FAULTS
from simulation.world import run

#: Where the hunt for a rare fault begins, to save time. `python -m simulation.planted` names them.
LIKELY_SEEDS = {"lost_wake": 78, "new_identity": 128, "repeated_result": 14}


@pytest.mark.parametrize("seed", range(1, 9))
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
