"""Serves the console: static files that hold no data."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.staticfiles import StaticFiles

_STATIC = Path(__file__).with_name("static")

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    # Attachments are fetched with the token, and then shown from memory.
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Only dom.js may turn text into markup, and it does so for rendered Markdown alone.
    "require-trusted-types-for 'script'",
    "trusted-types console",
)

_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # The modules have no version in their names, so an upgrade must never mix old with new.
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    def file_response(
        self, full_path: str | os.PathLike[str], *args: Any, **kwargs: Any
    ) -> Response:
        response = super().file_response(full_path, *args, **kwargs)
        response.headers.update(_HEADERS)
        if Path(full_path).suffix == ".js":
            # Some systems map .js to text/plain, which a browser refuses to run as a module.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def routes(admit: Callable[[Request], Awaitable[object]]) -> list[BaseRoute]:
    """The page at `/` and its files under `/console/`. It calls `v1/...` relative to itself.

    `admit` raises for a caller who may not have them.
    """
    files = _Files(directory=_STATIC)

    async def file(request: Request) -> Response:
        await admit(request)
        return await files.get_response(
            request.path_params.get("path", "index.html"), request.scope
        )

    return [Route(path, file, include_in_schema=False) for path in ("/", "/console/{path:path}")]
