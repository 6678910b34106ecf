"""Whatever a provider answers, the turn waits a bounded time, or fails with advice or the error."""

import httpx
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.inputs import VALUES, damaged, seeded
from turnlane import RetryLater
from turnlane.agents.durable import faults

BODIES = [
    {"error": {"code": code, "type": "api_error", "message": "secret"}}
    for code in ("insufficient_quota", "rate_limit_exceeded", "invalid_api_key", 503, None)
]
DELAYS = ["nan", "inf", "-1", "1e999", "1_0", "0x10", "2, 3", "Wed, 21 Oct 2099 07:28:00 GMT"]


class StatusError(Exception):
    """The shape of the OpenAI and Anthropic SDKs' errors."""

    def __init__(self, status, body, retry_after):
        super().__init__("secret")
        self.status_code, self.body = status, body
        self.response = httpx.Response(status or 200, headers=[(b"retry-after", retry_after)])


@seeded(50)
@given(
    st.sampled_from([None, 200, 400, 401, 404, 409, 413, 429, 500, 529]),
    damaged(BODIES) | VALUES,
    st.sampled_from(DELAYS).map(str.encode) | st.binary(max_size=6),
)
def test_any_error_has_a_verdict_and_advice_quotes_nothing(status, body, retry_after):
    error = StatusError(status, body, retry_after)
    verdict = faults.verdict(error)
    if verdict is error:
        assert status in (None, 200, 400, 409)
    elif isinstance(verdict, RetryLater):
        assert 0.1 <= verdict.seconds <= 600 and "secret" not in str(verdict)
    else:
        assert isinstance(verdict, faults.ProviderError) and "secret" not in str(verdict)


@seeded(10)
@given(st.sampled_from([429, 503]), st.floats(0.1, 600) | st.integers(1, 600))
def test_a_retry_after_in_range_is_obeyed(status, seconds):
    assert faults.verdict(StatusError(status, None, str(seconds).encode())).seconds == seconds
