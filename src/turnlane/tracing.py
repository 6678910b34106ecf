"""OpenTelemetry spans. Nothing is imported until the program has set a tracer provider."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from turnlane.core.errors import NotDone, RetryLater

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_HEADER = "traceparent"
_OFF = nullcontext()
#: A span takes no more by default.
LINKS = 128


def is_on() -> bool:
    trace: Any = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(
        trace.get_tracer_provider(), (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    )


def wants_text() -> bool:
    return os.getenv(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()


def current() -> str | None:
    """The current span as a W3C `traceparent`, which is what the store keeps."""
    carrier: dict[str, str] = {}
    if is_on():
        _propagator().inject(carrier)
    return carrier.get(_HEADER)


def headers() -> dict[str, str]:
    return {_HEADER: parent} if (parent := current()) else {}


def called_with(headers: Mapping[str, str]) -> AbstractContextManager[None]:
    """Takes up a request's trace, unless the application has begun a span for the request."""
    return _within(headers[_HEADER]) if is_on() and _HEADER in headers and not current() else _OFF


@contextmanager
def _within(parent: str) -> Iterator[None]:
    from opentelemetry import context

    token = context.attach(_context(parent))
    try:
        yield
    finally:
        context.detach(token)


def _context(parent: str | None) -> Any:
    from opentelemetry.context import Context

    return _propagator().extract({_HEADER: parent} if parent else {}, Context())


def span(name: str, **attributes: object) -> AbstractContextManager[Any]:
    """A span under the current one. It is `None` while tracing is off."""
    return _span(name, attributes, None, ()) if is_on() else _OFF


def span_under(
    parent: str | None, name: str, links: Sequence[str], /, **attributes: object
) -> AbstractContextManager[Any]:
    """A span under a stored one, or else the first of a new trace."""
    return _span(name, attributes, _context(parent), links) if is_on() else _OFF


def link(span: Any, parents: Sequence[str]) -> None:
    from opentelemetry import trace

    for parent in parents:
        span.add_link(trace.get_current_span(_context(parent)).get_span_context())


@contextmanager
def _span(
    name: str, attributes: dict[str, Any], context: Any, links: Sequence[str]
) -> Iterator[Any]:
    """An error gives only its type, since its text may quote a person."""
    from opentelemetry import trace

    linked = [trace.get_current_span(_context(each)).get_span_context() for each in links[-LINKS:]]
    with trace.get_tracer("turnlane").start_as_current_span(
        name,
        context,
        attributes={f"turnlane.{k}": v for k, v in attributes.items() if v is not None},
        links=[trace.Link(each) for each in linked],
        record_exception=False,
        set_status_on_exception=False,
    ) as started:
        try:
            yield started
        except (NotDone, RetryLater):
            raise
        except Exception as error:
            started.set_attribute("error.type", type(error).__name__)
            started.set_status(trace.StatusCode.ERROR)
            raise
