"""The speed that turnlane is meant to have. Each target compares figures from one run."""

import operator
from dataclasses import dataclass
from typing import Literal

from bench.sections import LARGE
from bench.work import Figures

NOISE = 1.3  # "the same" allows for this much
COMPARE = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    """A bound on `figure`, or on its ratio to the lowest of the figures in `against`."""

    title: str
    figure: str
    against: tuple[str, ...]
    must_be: Literal["at least", "at most", "under"]
    bound: float

    def value(self, figures: Figures) -> float | None:
        """`None` when the run did not take all that it needs."""
        if not figures.keys() >= {self.figure, *self.against}:
            return None
        return figures[self.figure] / min((figures[name] for name in self.against), default=1)

    def met(self, value: float) -> bool:
        return bool(COMPARE[self.must_be](value, self.bound))


STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


def faster(store: str, key: str, peer: str, times: float) -> Target:
    what = {"turns": "Turns/s", "acks_64": "Acks/s from 64 senders"}[key]
    title = f"{what} on {STORES[store]}, against {peer}"
    return Target(title, f"{store}.turnlane.{key}", (f"{store}.{peer}.{key}",), "at least", times)


def sooner(store: str, *peers: str) -> Target:
    title = f"Send to agent when idle on {STORES[store]}, against the quickest peer"
    against = tuple(f"{store}.{peer}.idle_ms" for peer in peers)
    return Target(title, f"{store}.turnlane.idle_ms", against, "under", 1)


def costs(title: str, figure: str, base: str, times: float) -> Target:
    return Target(title, figure, (base,), "at most", times)


def keeps(title: str, figure: str, base: str, times: float) -> Target:
    return Target(title, figure, (base,), "at least", times)


HISTORY_SHARES = [
    ("Share of a long chat's bytes that begin like the request before", "cached", 0.85),
    ("Share of the context that its requests fill", "filled", 1 / 3),
]

# fmt: off
TARGETS = [
    costs("CPU for a real turn, against the bare agent",
          "real.pydantic-ai.turnlane.cpu_ms", "real.pydantic-ai.bare.cpu_ms", 1.25),
    Target("Written for a real turn, KiB", "real.pydantic-ai.turnlane.kib", (), "at most", 100),
    Target("Written for a 2 KB reply streamed for 8 s, KiB", "streamed.kib", (), "at most", 150),
    Target("A lone message to a 2 s model, with a head start, s",
           "lone.head_start.answer_s", (), "at most", 2.1),
    faster("sqlite", "turns", "huey", 3),
    faster("sqlite", "turns", "DBOS", 10),
    faster("sqlite", "acks_64", "huey", 3),
    sooner("sqlite", "huey", "DBOS", "LangGraph"),
    faster("postgres", "turns", "pgqueuer", 2.5),
    faster("postgres", "turns", "procrastinate", 5),
    faster("postgres", "turns", "DBOS", 5),
    sooner("postgres", "pgqueuer", "procrastinate", "DBOS"),
    keeps("Turns/s of four workers, against one", "workers.4.turns", "workers.1.turns", 3.5),
    costs("A send with 1,000 queued, against none", "cost.queued_ms", "cost.empty_ms", NOISE),
    costs("A send with 100,000 in the transcript, against none",
          "cost.transcript_ms", "cost.empty_ms", NOISE),
    costs("A keyed event among 10 subjects, against a send",
          "events.few_ms", "events.send_ms", 1.5),
    costs("A keyed event among 10,000 subjects, against a send",
          "events.many_ms", "events.send_ms", 1.5),
    keeps("Acks/s with a million messages stored, against none",
          "stored.million.acks_64", "stored.empty.acks_64", 0.6),
    keeps("Turns/s with a million messages stored, against none",
          "stored.million.turns", "stored.empty.turns", 0.6),
    costs("Start-up with a million messages stored, against none",
          "stored.million.start_ms", "stored.empty.start_ms", 1.5),
    Target("Memory with a million messages stored, MB",
           "stored.million.memory_mb", (), "under", 150),
    *(Target(f"Longest hold of the event loop on {title}, with {large}, ms",
             f"holds.{store}.{size}.hold_ms", (), "at most", 50)
      for store, title in STORES.items() for size, large in LARGE.items()),
    costs("Start-up with a million timers and 100,000 parked turns, against none",
          "waiting.million.start_ms", "waiting.none.start_ms", 1.5),
    costs("Memory with those, against none",
          "waiting.million.memory_mb", "waiting.none.memory_mb", NOISE),
    keeps("10,000 timers due at once on SQLite, against as many sends",
          "waiting.burst.timers", "waiting.burst.sends", 0.5),
    keeps("10,000 timers due at once on PostgreSQL, against as many sends",
          "waiting.burst_postgres.timers", "waiting.burst_postgres.sends", 0.5),
    costs("CPU for an adapter's turn after 10,000 turns, against after 30",
          "history.long_cpu_ms", "history.short_cpu_ms", 1.3),
    *(Target(f"{what}, {way}", f"history.{way}.{key}", (), "at least", bound)
      for way in ("dropping", "summarising") for what, key, bound in HISTORY_SHARES),
    Target("Turns held waiting at once", "watchers.waiting", (), "at least", 10_000),
    Target("Memory with those turns and 1,000 watchers, MB",
           "watchers.memory_mb", (), "under", 500),
    Target("Updates that those watchers lost", "watchers.lost", (), "at most", 0),
    keeps("Acks/s with a 10 ms sync, 64 senders against one", "disk.acks_64", "disk.acks_1", 20),
    Target("Gap between chunks streamed 20 ms apart with a 10 ms sync, p99, ms",
           "disk.gap_p99_ms", (), "at most", 50),
    keeps("Acks/s on a busy event loop, against the usual",
          "busy.loop.acks_64", "busy.usual.acks_64", 1 / 3),
]
# fmt: on
