"""The benchmark refuses wrong work, and reports a missed target as missed."""

from xml.etree import ElementTree

import pytest

from bench import rates, report, work


@pytest.mark.parametrize("handled", [(0,), (1, 0), (0, 0), (0, 1, 1)], ids=str)
async def test_a_lost_repeated_or_reordered_message_fails_a_measurement(handled, monkeypatch):
    monkeypatch.setattr(work, "PATIENCE_S", 0)
    ledger = work.Ledger()
    texts = [ledger.next_text(ledger.conversations[0]) for _ in range(2)]
    for number in handled:
        ledger.handle(texts[number])
    with pytest.raises(work.WrongResult):
        await ledger.drained()


@pytest.mark.parametrize("system", ["turnlane", "ceiling"])
async def test_a_system_gets_through_the_work(system, tmp_path):
    assert (await rates.turns(system, str(tmp_path / "bench.db"), quick=True))["turns"] > 0


def test_only_measured_targets_are_judged_and_charted():
    figures = {
        "sqlite.turnlane.turns": 3000.0,
        "sqlite.huey.turns": 1000.0,
        "sqlite.DBOS.turns": 12_000.0,
    }
    rows = [line.strip("| ").split("|") for line in report.targets_table(figures).splitlines()[2:]]
    assert [[cell.strip() for cell in row[2:]] for row in rows] == [
        ["3×", "met"],
        ["0.25×", "**missed**"],
    ]
    bars = ElementTree.fromstring(report.chart(figures)).findall("{*}rect")[1:]
    assert [bar.get("width") for bar in bars] == ["440", "110", "37"]
