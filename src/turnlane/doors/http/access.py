"""Who may call: the server's token, Host and Origin checks, and a mounting app's `authorize`."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Scope

from turnlane.core.errors import Forbidden, Unauthorized
from turnlane.core.types import Access

Authorize = Callable[[Request, str | None], Awaitable[Access | None]]

OPERATOR = Access(operator=True)
_CODES = {400: "invalid", 401: "unauthorized", 403: "forbidden", 404: "not_found"}


class Refused(Exception):
    """What `authorize` raised. Its status means what its application says, and not what ours do."""

    def __init__(self, refusal: HTTPException) -> None:
        super().__init__(str(refusal.detail))
        self.status, self.headers = refusal.status_code, refusal.headers
        self.code = _CODES.get(self.status, "refused")


def check_token(token: bytes, scope: Scope) -> None:
    """Raise `Unauthorized` if a `/v1` request does not bear the token."""
    if not scope["path"].startswith("/v1"):
        return
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(
        given.strip().encode("latin-1"), token
    ):
        raise Unauthorized(
            "The token is missing or wrong. Set TURNLANE_TOKEN to the server's, "
            "or send it as 'Authorization: Bearer TOKEN'."
        )


def check_local(scope: Scope) -> None:
    """Raise `Forbidden` for a request that some other site's page made a browser send.

    A foreign `Host` is a name that was pointed at loopback, and a foreign `Origin` is any page
    but this server's own.
    """
    headers = Headers(scope=scope)
    port = _loopback_port(f"//{headers.get('host', 'localhost')}")
    if port is None:
        header = "Host"
    elif "origin" in headers and _loopback_port(headers["origin"]) != port:
        header = "Origin"
    else:
        return
    raise Forbidden(
        f"This server has no token, so it refuses a foreign {header}. "
        "Call it as localhost, or start it with TURNLANE_TOKEN set."
    )


def _loopback_port(url: str) -> int | None:
    try:
        parts = urlsplit(url)
        name = parts.hostname or ""
        local = name == "localhost" or ipaddress.ip_address(name).is_loopback
        return (parts.port or 0) if local and parts.username is None else None
    except ValueError:
        return None


async def granted(authorize: Authorize, request: Request, conversation: str | None) -> Access:
    """What a mounting app grants this request. Raises `Forbidden`."""
    if _is_forged(request):
        raise Forbidden("A request from another site needs 'Content-Type: application/json'.")
    try:
        access = await authorize(request, conversation)
    except HTTPException as refusal:
        raise Refused(refusal) from None
    if access is None:
        raise Forbidden("You may not do this here. Sign in as someone who may.")
    if not isinstance(access, Access):
        raise TypeError(f"`authorize` must return an Access or None, not {type(access).__name__}.")
    return access


def _is_forged(request: Request) -> bool:
    """Whether this is a POST that any site can make with a visitor's cookies, with no preflight."""
    headers = request.headers
    return (
        request.method == "POST"
        and headers.get("sec-fetch-site") == "cross-site"
        and "authorization" not in headers
        and not headers.get("content-type", "").lower().startswith("application/json")
    )
