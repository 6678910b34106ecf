"""Requests to a server: its address and token, refusals as exceptions, and safe repeats."""

import asyncio
import functools
import os
from collections.abc import Iterator
from typing import Any

import httpx
import msgspec

from turnlane import tracing
from turnlane.core.errors import BY_CODE, Invalid, StoreUnavailable, TurnlaneError
from turnlane.core.limits import to_json

TIMEOUT = httpx.Timeout(60, connect=10)
#: The pauses before a request that is safe to repeat is made again.
REPEATS_S = (0.1, 0.4, 1.5)
#: Under uvicorn's default of 5 s, so that no request is sent on a connection as it closes.
KEEP_ALIVE_S = 4
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unreachable(StoreUnavailable):
    """The server gave no answer. A command may or may not have happened."""


class Connection:
    """Opens a socket for each request, or between `pool()` and `aclose()` keeps them open."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url = _parsed(url)
        token = (os.environ.get("TURNLANE_TOKEN", "") if token is None else token).strip()
        if not token.isprintable():
            raise Invalid("The token has a control character. Check TURNLANE_TOKEN.")
        self._headers = {b"Authorization": b"Bearer " + token.encode()} if token else {}
        self._pooled: httpx.AsyncClient | None = None

    def _new(self, kept: int) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=self.url,
            headers=self._headers,
            limits=httpx.Limits(max_keepalive_connections=kept, keepalive_expiry=KEEP_ALIVE_S),
            # Loading the certificates is most of a short command's time, and plain HTTP has none.
            verify=self.url.scheme == "https",
            trust_env=self.url.host not in _LOOPBACK,
        )

    @functools.cached_property
    def _unpooled(self) -> httpx.AsyncClient:
        return self._new(kept=0)

    def pool(self) -> None:
        self._pooled = self._pooled or self._new(kept=64)

    async def aclose(self) -> None:
        pooled, self._pooled = self._pooled, None
        for http in filter(None, (pooled, vars(self).pop("_unpooled", None))):
            await http.aclose()

    async def request(
        self, method: str, path: str, *, repeatable: bool = False, **options: Any
    ) -> httpx.Response:
        """A successful response. Raises the server's refusal, or `Unreachable`."""
        for tries, pause in enumerate(REPEATS_S if repeatable else ()):
            try:
                return await self.once(method, path, **options)
            except StoreUnavailable as error:
                # Nothing is in doubt if no server was ever there, so say so at once.
                if not tries and isinstance(error.__cause__, httpx.ConnectError):
                    raise
            await asyncio.sleep(pause)
        return await self.once(method, path, **options)

    async def once(
        self,
        method: str,
        path: str,
        *,
        body: dict[str, Any] | None = None,
        query: dict[str, Any] | None = None,
        timeout: httpx.Timeout = TIMEOUT,
        stream: bool = False,
    ) -> httpx.Response:
        """As `request`, with no repeat. The caller closes a `stream`."""
        # A stream holds its socket for good, and would only slow the pool's search for a free one.
        http = self._unpooled if stream else self._pooled or self._unpooled
        try:
            request = http.build_request(
                method,
                path,
                content=None if body is None else _encoded(body),
                params={name: value for name, value in (query or {}).items() if value is not None},
                headers=tracing.headers()
                | ({} if body is None else {"Content-Type": "application/json"}),
                timeout=timeout,
            )
        except (TypeError, ValueError, httpx.InvalidURL) as error:
            raise Invalid(f"That cannot be sent: {error!s:.200}.") from None
        try:
            response = await http.send(request, stream=stream)
            if response.is_success:
                return response
            await response.aread()
        except httpx.RequestError as error:
            raise self.unreachable(str(error) or type(error).__name__) from error
        raise self._refusal(response)

    def unreachable(self, cause: str) -> Unreachable:
        return Unreachable(
            f"No turnlane server answers at {self.url.copy_with(userinfo=b'')} "
            f"({cause.rstrip('.')}). Start one with `turnlane serve`, or check the URL."
        )

    def _refusal(self, response: httpx.Response) -> TurnlaneError:
        try:
            problem = msgspec.json.decode(response.content)["error"]
            code, message = str(problem["code"]), str(problem["message"])
        except (ValueError, TypeError, KeyError):
            return self.unreachable(f"something else answered, with HTTP {response.status_code}")
        if code in BY_CODE:
            return BY_CODE[code](message)
        newer = TurnlaneError(message)
        vars(newer).update(code=code, status=response.status_code)
        return newer


def _encoded(body: dict[str, Any]) -> bytes:
    for name, value in body.items():
        if isinstance(value, bytes | bytearray | memoryview):  # It would arrive as base64 text.
            raise TypeError(f"`{name}` must be a string, not bytes")
    return to_json(body)


def _parsed(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    except (httpx.InvalidURL, TypeError, ValueError):
        pass
    raise Invalid(f"{url!r:.100} is not a server's URL. Write it as http://127.0.0.1:8470.")


def pauses(patience: float) -> Iterator[float]:
    """The pauses between tries to reach a server again, which add up to `patience` seconds."""
    pause = 0.1
    while patience > 0:
        yield min(pause, patience)
        patience -= pause
        pause = min(2 * pause, 1.0)
