"""`python -m simulation --seed N --commands N`: play seeds from N on, until that many commands."""

import argparse
import gc
import sys
import time

from simulation.world import run

REPORT_EVERY_S = 60


def main() -> int:
    parser = argparse.ArgumentParser("python -m simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--commands", type=int, default=1, help="by default, one seed's")
    parser.add_argument("--trace", action="store_true", help="print each call, update and fault")
    parser.add_argument("--keep-going", action="store_true", help="go on after a broken promise")
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)
    seeds = commands = calls = commits = crashes = broken = 0
    began = reported = time.monotonic()
    finished = False
    while not finished:
        outcome = run(options.seed + seeds, print if options.trace else None)
        seeds, commands = seeds + 1, commands + outcome.commands
        calls, commits = calls + outcome.calls, commits + outcome.commits
        crashes += outcome.crashes
        if outcome.broken:
            broken += 1
            promise, detail = outcome.broken
            print(f"Seed {outcome.seed} breaks {promise.value!r}: {detail}", flush=True)
        finished = commands >= options.commands or bool(broken and not options.keep_going)
        if finished or time.monotonic() - reported > REPORT_EVERY_S:
            reported = time.monotonic()
            print(
                f"{commands:,} commands from {calls:,} calls, {commits:,} commits and "
                f"{crashes:,} crashes in {seeds:,} seeds from {options.seed}: {broken} broke a "
                f"promise ({reported - began:.0f} s, {time.process_time():.0f} s of CPU).",
                flush=True,
            )
    if broken:
        print("Replay a seed with: python -m simulation --trace --seed N")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
