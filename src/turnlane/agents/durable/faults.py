"""What a failed model request means for its turn, whichever SDK raised the error."""

import math
import re
from collections.abc import Iterator
from typing import Any, Literal

from turnlane.core.errors import RetryLater

Fault = Literal[
    "key", "quota", "model", "too_long", "refused", "rejected", "rate_limit", "outage", "other"
]

RETRY_S = 5.0
LEAST_RETRY_S = 0.1
MOST_RETRY_S = 600.0
CAUSES = 20

_QUOTA = re.compile(r"credit.balance|spend_limit|usage_limit_(reach|exceed)", re.I)
_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count.{0,40}exceeds",
    re.I,
)
# One request is more than a minute's allowance of tokens, so no wait will let it through.
_OVER_ALLOWANCE = re.compile(r"request too large", re.I)
# llama.cpp refuses an image with a 500, which no wait will mend.
_NO_IMAGES = re.compile(r"image[^.]{0,40}not supported|not support[^.]{0,40}image", re.I)

#: These say more than the status that they come with.
_BY_EXACT_CODE: dict[str, Fault] = {
    "billing_error": "quota",
    "billing_hard_limit_reached": "quota",
    "insufficient_quota": "quota",
    "context_length_exceeded": "too_long",
    "exceed_context_size_error": "too_long",
    "string_above_max_length": "too_long",
    "content_filter": "refused",
    "content_policy_violation": "refused",
}
#: An error inside a stream has no status, and these stand for one.
_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 503,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "slow_down": 503,
    "timeout_error": 504,
    "invalid_image": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
}
# LangChain gives a stream's error as text alone: "code: message", or the error's `repr`.
_CODE_IN_TEXT = re.compile(r"(?:ResponseError\(code=')?(\w+)[':]")

# The SDKs are optional, and each has its own classes, so they are known here by name.
_BY_CLASS: dict[str, Fault] = {
    "ModelAuthenticationError": "key",
    "ModelQuotaExceededError": "quota",
    "ModelNotFoundError": "model",
    "ModelContextWindowExceededError": "too_long",
    "ContextOverflowError": "too_long",
    "ModelRefusalError": "refused",
    "RefusedResponse": "refused",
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
_FINER = ("quota", "too_long", "refused")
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
    "refused": "The model's provider declined the request for its content.",
    "too_long": "The turn is too long for the model's context, even with no history. Send less.",
}


class ProviderError(Exception):
    """The model's provider refused a request, and waiting will not change that."""


class RefusedResponse(Exception):
    """The model has declined, and will be asked again without the history."""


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
    """By code and status, or else by class. Wording only tells apart what those leave open."""
    codes = _codes(error)
    if exact := next((_BY_EXACT_CODE[code] for code in codes if code in _BY_EXACT_CODE), None):
        return exact
    statuses = [getattr(error, "status_code", None), *(_STATUS_OF_CODE.get(c, c) for c in codes)]
    status = next((one for one in statuses if isinstance(one, int) and 400 <= one < 600), 0)
    classes = (base.__name__ for base in type(error).__mro__)
    by_class = next((_BY_CLASS[name] for name in classes if name in _BY_CLASS), None)
    fault = "outage" if status >= 500 else _BY_STATUS.get(status)
    if fault is None or (fault in ("rejected", "rate_limit") and by_class in _FINER):
        fault = by_class or ("outage" if getattr(error, "is_retryable", False) else None)
    said = f"{error} {getattr(error, 'body', '')}"
    if fault in ("rejected", "rate_limit") and _QUOTA.search(said):
        return "quota"
    if fault == "rate_limit" and _OVER_ALLOWANCE.search(said):
        return "too_long"
    if (fault == "rejected" or status == 500) and _TOO_LONG.search(said):
        return "too_long"
    if (fault == "model" or status == 500) and _NO_IMAGES.search(said):
        return "rejected"
    return fault


def _codes(error: BaseException) -> list[Any]:
    """The provider's codes and types for an error, the most exact first."""
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(body, dict):
        return [
            code for code in (body.get("code"), body.get("type")) if isinstance(code, str | int)
        ]
    in_text = _CODE_IN_TEXT.match(str(error)) if isinstance(error, ValueError) else None
    return [in_text[1]] if in_text else []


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
