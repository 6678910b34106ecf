"""What a failed model request means for its turn, whichever SDK raised the error."""

import math
import re
from collections.abc import Iterator
from typing import Any, Literal

from turnlane.core.errors import RetryLater

Fault = Literal["key", "quota", "model", "too_long", "rejected", "rate_limit", "outage", "other"]

RETRY_S = 5.0
LEAST_RETRY_S = 0.1
MOST_RETRY_S = 600.0
CAUSES = 20

_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|credit.balance|spend_limit|usage_limit_(reach|exceed)",
    re.I,
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|too many (input )?tokens", re.I
)
# llama.cpp refuses an image with a 500, which no wait will mend.
_NO_IMAGES = re.compile(r"image[^.]{0,40}not supported|not support[^.]{0,40}image", re.I)

# The SDKs are optional, and each has its own classes, so they are known here by name.
_BY_CLASS: dict[str, Fault] = {
    "ModelAuthenticationError": "key",
    "ModelQuotaExceededError": "quota",
    "ModelNotFoundError": "model",
    "ModelContextWindowExceededError": "too_long",
    "ContextOverflowError": "too_long",
    "ModelFeatureUnsupportedError": "rejected",
    "ModelInvalidRequestError": "rejected",
    "ModelRateLimitError": "rate_limit",
    "APIConnectionError": "outage",
    "ConnectionError": "outage",
    "IncompleteStreamError": "outage",
    "ModelConnectionError": "outage",
    "ModelRequestTimeout": "outage",
    "ModelServerError": "outage",
    "ModelTimeoutError": "outage",
    "ModelUnavailableError": "outage",
    "TransportError": "outage",
}
_BY_STATUS: dict[int, Fault] = {
    400: "rejected",
    401: "key",
    402: "quota",
    403: "key",
    404: "model",
    408: "outage",
    413: "too_long",
    415: "rejected",
    422: "rejected",
    429: "rate_limit",
}
# These never quote the provider, whose message may hold part of the key or of the conversation.
_ADVICE: dict[Fault, str] = {
    "key": "The model's provider refused the API key. Check the key and what it may use.",
    "quota": "The model's provider says that the quota or credit is spent. Check the plan.",
    "model": "The model's provider has no such model. Check the model's name and the base URL.",
    "too_long": "The turn is too long for the model's context, even with no history. Send less.",
}


class ProviderError(Exception):
    """The model's provider refused a request, and waiting will not change that."""


def diagnose(error: BaseException) -> Fault:
    """The kind of fault, from the first error in the chain that tells."""
    return next((fault for cause in causes(error) if (fault := _fault(cause))), "other")


def verdict(error: Exception) -> Exception:
    """What the attempt should raise for a model request that failed with `error`."""
    fault = diagnose(error)
    if fault == "rate_limit":
        return RetryLater(_delay(error), "The model's rate limit was reached.")
    if fault == "outage":
        return RetryLater(_delay(error), "The model's provider is not answering.")
    return ProviderError(_ADVICE[fault]) if fault in _ADVICE else error


def causes(error: BaseException) -> Iterator[BaseException]:
    """An error and those that it wraps, outermost first."""
    waiting = [error]
    for _ in range(CAUSES):
        if not waiting:
            return
        yield (cause := waiting.pop(0))
        if isinstance(cause, BaseExceptionGroup):
            waiting += cause.exceptions
        elif cause.__cause__:
            waiting.append(cause.__cause__)


def _fault(error: BaseException) -> Fault | None:
    classes = (base.__name__ for base in type(error).__mro__)
    fault = next((_BY_CLASS[name] for name in classes if name in _BY_CLASS), None)
    status = getattr(error, "status_code", None)
    if fault is None and isinstance(status, int):
        fault = "outage" if status >= 500 else _BY_STATUS.get(status)
    if fault is None and getattr(error, "is_retryable", False):
        fault = "outage"
    said = f"{error} {getattr(error, 'body', '')}"
    if fault in ("rejected", "rate_limit") and _QUOTA.search(said):
        return "quota"
    if fault in ("rejected", "outage") and _TOO_LONG.search(said):
        return "too_long"
    if fault in ("model", "outage") and _NO_IMAGES.search(said):
        return "rejected"
    return fault


def _delay(error: BaseException) -> float:
    for cause in causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", {})
        asked: Any = getattr(cause, "retry_after", None) or headers.get("retry-after")
        try:
            seconds = float(asked)
        except (TypeError, ValueError):
            continue
        if math.isfinite(seconds):
            return min(max(seconds, LEAST_RETRY_S), MOST_RETRY_S)
    return RETRY_S
