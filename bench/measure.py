"""Takes one measurement in this process, and prints its figures as JSON.

Run it by hand to put a profiler on one:

    python -m bench.measure rates:turns '{"system": "turnlane", "db": "new.db", "quick": false}'
"""

import asyncio
import inspect
import json
import pkgutil
import sys


def main() -> None:
    measure = pkgutil.resolve_name(f"bench.{sys.argv[1]}")
    offered, taken = json.loads(sys.argv[2]), inspect.signature(measure).parameters
    figures = asyncio.run(measure(**{name: offered[name] for name in taken if name in offered}))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
