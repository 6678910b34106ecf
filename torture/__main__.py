"""`python -m torture --kills N --store sqlite|postgres|both`"""

import asyncio
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from tests.support import postgres
from torture import ordeal
from torture.audit import audit
from torture.evidence import Finding

WORKERS = {"sqlite": 1, "postgres": 3}
#: A kill among three workers takes longer, since a lease has to run out.
POSTGRES_SHARE = 0.3
SHOWN = 20


@click.command()
@click.option("--kills", type=click.IntRange(min=1), default=1000, show_default=True)
@click.option("--store", type=click.Choice([*WORKERS, "both"]), default="both", show_default=True)
def main(kills: int, store: str) -> None:
    """SIGKILL real workers under load, then audit the store. Exits 1 if a promise was broken."""
    if store != "sqlite" and not postgres.available():
        raise click.ClickException(
            "PostgreSQL is not installed. Install it, or use --store sqlite."
        )
    shares = {store: kills}
    if store == "both":
        shared = round(kills * POSTGRES_SHARE)
        shares = {"sqlite": kills - shared, "postgres": shared}
    clean = [_torture(name, share) for name, share in shares.items() if share]
    sys.exit(0 if all(clean) else 1)


def _torture(store: str, kills: int) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="turnlane-torture-"))
    with ExitStack() as stack:
        db = str(folder / "turnlane.db")
        if store == "postgres":
            db = stack.enter_context(postgres.Cluster()).fresh_url()
        bar = stack.enter_context(click.progressbar(range(kills), label=store, file=sys.stderr))
        result = asyncio.run(ordeal.run(db, folder, kills, WORKERS[store], lambda: bar.update(1)))
    findings = audit(result.evidence)
    click.echo(f"{store}: {kills:,} SIGKILLs, {WORKERS[store]} running, {result.seconds:,.0f} s")
    for label, figure in _figures(result, findings).items():
        click.echo(f"  {label:<40}{figure:>9,}")
    for finding in findings[:SHOWN]:
        click.echo(f"{finding.kind}: {finding.detail}")
    if findings:
        click.echo(f"The run's files are kept in {folder}.")
    else:
        shutil.rmtree(folder)
    return not findings


def _figures(result: ordeal.Result, findings: list[Finding]) -> dict[str, int]:
    evidence = result.evidence
    lines = Counter(line.kind for line in evidence.lines)
    replies = sum(1 for _ in evidence.stored("reply"))
    return {
        **{f"acknowledged: {name}": count for name, count in result.acknowledged.most_common()},
        "calls that a kill left unanswered": result.unanswered,
        "turns completed": replies,
        "attempts that a kill cut": lines["began"] - lines["ended"],
        "provisional attempts ended by a message": lines["cancelled"],
        "questions, timers and jobs": len(evidence.requests),
        "step effects": lines["effect"],
        "deliveries repeated under the same id": lines["delivered"] - replies,
        "broken promises": len(findings),
    }


if __name__ == "__main__":
    main()
