"""Checks that a rule saves each row that it changes. One that forgot would lose it unseen."""

from typing import Any

from simulation.ledger import Ledger, Promise
from turnlane.core.machine.batch import Batch
from turnlane.core.machine.tables import Need, Scan


def check_saved(ledger: Ledger, batch: Batch) -> None:
    """Call it once the batch's writes have been gathered."""
    snapshot = batch.snapshot
    stored: dict[Need, Any] = {}
    for (scan, _), (_, docs) in snapshot.scans.items():
        assert isinstance(scan, Scan)
        for record in scan.table.readable(docs):
            stored[scan.table, scan.table.key_of(record)] = record
    ids = dict.fromkeys(decision.command.conversation for decision in batch.decisions)
    for state in filter(None, map(batch.state_of, ids)):
        for need, record in state.rows.items():
            if record is not None and need not in state.changes:
                table: Any = need[0]
                doc = snapshot.docs.get(need)
                loaded = [stored.get(need), doc and next(table.readable([doc]), None)]
                # A lane that has never been used is made blank, and has no row to differ from.
                same = record in loaded or (
                    not any(loaded) and not record.lines and not record.turn
                )
                ledger.check(same, Promise.KEPT, "{} was changed and not saved", need)
