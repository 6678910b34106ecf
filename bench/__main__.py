"""Measure turnlane beside its peers, and say which of its targets it meets."""

import argparse
import statistics
import sys
import time
from collections import defaultdict

from bench import report
from bench.runner import ROOT, Failed, Runner
from bench.sections import SECTIONS, Measurement
from bench.work import Figures


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default all")
    add("--quick", action="store_true", help="one small round, which only shows that it works")
    add("--rounds", type=int, help="how many runs each median is taken from (default: 3)")
    add("--only", default="", metavar="WORD", help="only measurements with this in their name")
    add("--write", action="store_true", help="put a whole run's figures in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if options.write and (options.sections or options.only or options.quick):
        parser.error("--write needs a whole run, so that the page compares like with like")
    if options.rounds is None:
        options.rounds = 1 if options.quick else 3
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def run(plan: list[Measurement], quick: bool) -> tuple[Figures, list[Measurement]]:
    """The median of each figure, and the measurements that failed."""
    samples: dict[str, list[float]] = defaultdict(list)
    failed = []
    with Runner(quick) as runner:
        for done, measurement in enumerate(plan, 1):
            start = time.monotonic()
            try:
                figures = runner.take(measurement)
            except Failed as error:
                failed.append(measurement)
                outcome = f"FAILED: {error}"
            else:
                for name, value in figures.items():
                    samples[name].append(value)
                shown = (f"{k.split('.')[-1]}={report.number(v)}" for k, v in figures.items())
                outcome = " ".join(shown)
            took = time.monotonic() - start
            print(
                f"[{done}/{len(plan)}] {measurement.name} {outcome} ({took:.0f} s)", file=sys.stderr
            )
    return {name: statistics.median(values) for name, values in samples.items()}, failed


def main() -> None:
    options = parse()
    # Rounds go through a section's systems in turn, so that a noisy minute hits them all.
    plan = [
        measurement
        for section in options.sections or SECTIONS
        for measurement in SECTIONS[section] * options.rounds
        if options.only in measurement.name
    ]
    figures, failed = run(plan, options.quick)
    print(f"\n{report.tables(figures)}", end="")
    if options.quick:
        print("\nA quick run uses small sizes, so its figures say nothing about the targets.")
    if failed:
        sys.exit(f"These failed: {', '.join(sorted({each.name for each in failed}))}.")
    if options.write:
        report.write(ROOT / "docs" / "benchmarks.md", figures, options.rounds)


if __name__ == "__main__":
    main()
