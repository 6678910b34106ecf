"""A run's figures as Markdown tables and as a chart."""

import os
import platform
import re
import sqlite3
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from bench.sections import REAL
from bench.targets import STORES, TARGETS
from bench.work import Figures

COLUMNS = {
    "acks_1": "Acks/s, 1 sender",
    "acks_64": "Acks/s, 64",
    "acks_working": "Acks/s, 64, while handling",
    "turns": "Turns/s",
    "cpu_ms": "CPU a turn, ms",
    "idle_ms": "Idle p50, ms",
}
COSTS = {"cpu_ms": "CPU, ms", "kib": "Written, KiB", "turns": "Turns/s"}
BLOCK = re.compile(r"(<!-- figures -->\n).*(<!-- end of figures -->)", re.DOTALL)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too. With no rows it is empty."""
    lines = [header, *rows]
    if len(lines) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def compared(figures: Figures, store: str) -> list[str]:
    """The systems that were measured on a store."""
    names = (name.split(".") for name in figures)
    return list(dict.fromkeys(name[1] for name in names if name[0] == store))


def rates_table(figures: Figures) -> str:
    def cell(name: str) -> str:
        # A send to LangGraph runs the whole turn, so it has no rate of acknowledgements.
        shown = name in figures and ".LangGraph.acks" not in name
        return number(figures[name]) if shown else ""

    rows = (
        [system, title, *(cell(f"{store}.{system}.{key}") for key in COLUMNS)]
        for store, title in STORES.items()
        for system in compared(figures, store)
    )
    return table(["System", "Store", *COLUMNS.values()], rows)


def real_table(figures: Figures) -> str:
    rows = (
        [framework, system, *(number(figures[f"real.{framework}.{system}.{key}"]) for key in COSTS)]
        for framework, systems in REAL.items()
        for system in systems
        if f"real.{framework}.{system}.cpu_ms" in figures
    )
    return table(["A real turn of", "Run", *COSTS.values()], rows)


def others_table(figures: Figures) -> str:
    names = (name for name in figures if name.split(".")[0] not in (*STORES, "real"))
    return table(["Figure", "Value"], ([f"`{name}`", number(figures[name])] for name in names))


def targets_table(figures: Figures) -> str:
    rows = []
    for target in TARGETS:
        if (value := target.value(figures)) is not None:
            times = "×" if target.against else ""
            wanted = f"{target.must_be} {number(target.bound)}{times}"
            result = "met" if target.met(value) else "**missed**"
            rows.append([target.title, wanted, number(value) + times, result])
    return table(["Target", "Wanted", "Measured", "Result"], rows)


def tables(figures: Figures) -> str:
    parts = (
        real_table(figures),
        rates_table(figures),
        targets_table(figures),
        others_table(figures),
    )
    return "\n".join(filter(None, parts))


def machine(rounds: int) -> str:
    peers = ("pydantic-ai-slim", "langgraph", "dbos", "huey", "pgqueuer", "procrastinate")
    return (
        f"Medians of {rounds} runs on {platform.system()} {platform.machine()} with "
        f"{os.cpu_count()} cores, Python {platform.python_version()} and SQLite "
        f"{sqlite3.sqlite_version}. Peers: {', '.join(f'{p} {version(p)}' for p in peers)}."
    )


def chart(figures: Figures) -> str:
    """Turns a second as bars, on one scale for both stores."""
    longest = max(figures[name] for name in figures if re.match(r"(sqlite|postgres).*turns", name))
    shapes, y = [], 6
    for store, title in STORES.items():
        rates = {name: figures[f"{store}.{name}.turns"] for name in compared(figures, store)}
        y += 24
        shapes.append(
            f'<text x="12" y="{y}" font-weight="bold">Empty turns a second, {title}</text>'
        )
        for name in sorted(rates, key=rates.__getitem__, reverse=True):
            y += 24
            width = round(440 * rates[name] / longest)
            colour = {"turnlane": "#0969da", "ceiling": "#d0d7de"}.get(name, "#8c959f")
            shapes += [
                f'<text x="116" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="124" y="{y - 14}" width="{width}" height="18" fill="{colour}"/>',
                f'<text x="{130 + width}" y="{y}">{number(rates[name])}</text>',
            ]
        y += 12
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y + 8}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        "<title>Turns a second for turnlane and its peers</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        *shapes,
        "</svg>\n",
    ])  # fmt: skip


def write(page: Path, figures: Figures, rounds: int) -> None:
    """Replace the page's block of figures, and the chart beside it."""
    picture = page.with_suffix(".svg")
    picture.write_text(chart(figures), "utf-8")
    block = f"{machine(rounds)}\n\n{tables(figures)}\n![Turns a second]({picture.name})\n"
    text = BLOCK.sub(lambda old: old[1] + block + old[2], page.read_text("utf-8"))
    page.write_text(text, "utf-8")
