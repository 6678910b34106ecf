"""`/metrics`, in Prometheus's format. No label names a conversation, so its size is fixed."""

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from starlette.responses import Response

from turnlane.runtime.measures import Backlog, Measures
from turnlane.runtime.tally import COMMIT_BUCKETS, Tally

if TYPE_CHECKING:
    from turnlane.inbox import Inbox


async def scrape(inbox: "Inbox") -> Response:
    """It answers while the store is down too, without the store's gauges."""
    page = generate_latest(_Scrape(await inbox.measure()))
    return Response(page, media_type="text/plain; version=0.0.4")


class _Scrape:
    def __init__(self, measures: Measures) -> None:
        self._measures = measures

    def collect(self) -> Iterator[Metric]:
        backlog = self._measures.backlog
        yield _gauge("store_up", "Whether this process can read the store.", backlog is not None)
        yield from _of_process(self._measures.tally)
        if backlog is not None:
            yield from _of_store(backlog)


def _of_process(tally: Tally) -> Iterator[Metric]:
    turns = CounterMetricFamily("turnlane_turns", "Turns by outcome.", labels=["outcome"])
    for outcome, count in tally.turns.items():
        turns.add_metric([outcome], count)
    yield turns
    yield HistogramMetricFamily(
        "turnlane_commit_seconds",
        "The time from the start of a batch to its commit.",
        buckets=list(
            zip([*map(str, COMMIT_BUCKETS), "+Inf"], accumulate(tally.commits), strict=True)
        ),
        sum_value=tally.commit_seconds,
    )
    yield CounterMetricFamily("turnlane_commit_failures", "Batches that failed.", tally.failures)


def _of_store(backlog: Backlog) -> Iterator[Metric]:
    depth = GaugeMetricFamily(
        "turnlane_queue_depth", "Unread entries, by what they wait for.", labels=["reason"]
    )
    for reason, count in backlog.unread.items():
        depth.add_metric([reason], count)
    yield depth
    attention = GaugeMetricFamily(
        "turnlane_attention", "Conversations that need a person, by reason.", labels=["reason"]
    )
    for need, count in backlog.attention.items():
        attention.add_metric([need], count)
    yield attention
    yield _gauge("oldest_due_lane_seconds", "How long a lane has been due.", backlog.oldest_due_s)
    yield _gauge("live_attempts", "Attempts that are running or waiting.", backlog.attempts)
    yield _gauge("outbox_pending", "Outbox rows that have not gone out.", backlog.outbox_pending)
    yield _gauge("outbox_lag_seconds", "The age of the oldest of those.", backlog.outbox_lag_s)
    yield _gauge("workers", "Workers whose lease is current.", backlog.workers)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"turnlane_{name}", meaning, value)
