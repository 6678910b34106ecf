"""The benchmark: `python -m bench --help`. docs/benchmarks.md explains the method."""
