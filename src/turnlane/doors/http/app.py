"""Builds the ASGI app: for `turnlane serve`, and for `inbox.asgi()` inside another app."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from turnlane import tracing
from turnlane.core.errors import BY_CODE, Forbidden, StoreUnavailable, TurnlaneError
from turnlane.core.limits import check_id, to_json
from turnlane.core.types import Access
from turnlane.doors.http import access, confinement, console, openapi, reading, routes, shapes
from turnlane.doors.http import web as web  # adds its routes
from turnlane.doors.http.call import Call

if TYPE_CHECKING:
    from turnlane.inbox import Inbox

Check = Callable[[Scope], None]

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def mount(inbox: "Inbox", authorize: access.Authorize) -> Starlette:
    """The `/v1` routes, the console and the metrics, behind `authorize`."""

    async def admit(request: Request) -> Access:
        granted = await access.granted(authorize, request, None)
        if not granted.operator:
            raise Forbidden("Only an operator may see this. Sign in as one.")
        return granted

    return _app(inbox, authorize, [], [_metrics(inbox, admit), *console.routes(admit)])


def standalone(inbox: "Inbox", token: str | None) -> Starlette:
    """The whole server. Each caller that gets in is an operator."""
    check = functools.partial(access.check_token, token.encode()) if token else access.check_local

    async def admit(request: Request) -> Access:
        return access.OPERATOR

    return _app(inbox, None, [check], [_metrics(inbox, admit), *console.routes(admit)])


def _metrics(inbox: "Inbox", admit: Callable[[Request], Awaitable[Access]]) -> Route:
    async def metrics(request: Request) -> Response:
        from turnlane.doors.http.metrics import scrape  # Slow to import, and often never used.

        confinement.check_metrics(await admit(request))
        return await scrape(inbox)

    return Route("/metrics", metrics)


def _app(
    inbox: "Inbox", authorize: access.Authorize | None, checks: list[Check], extra: list[BaseRoute]
) -> Starlette:
    async def health(request: Request) -> Response:
        if ailment := inbox._ailment:
            raise StoreUnavailable(ailment)
        return _json({"status": "ok"})

    async def document(request: Request) -> Response:
        return _json(
            openapi.document() | {"servers": [{"url": request.scope.get("root_path") or "/"}]}
        )

    by_path: dict[str, dict[str, routes.Operation]] = {}
    for operation in routes.OPERATIONS:
        by_path.setdefault(operation.path, {})[operation.method] = operation
    uploads = reading.Uploads()
    api = [
        Route(path, _endpoint(inbox, authorize, by_method, uploads), methods=list(by_method))
        for path, by_method in by_path.items()
    ]
    app = Starlette(
        routes=[*api, Route("/healthz", health), Route("/openapi.json", document), *extra],
        middleware=[Middleware(_Checked, [*checks, reading.check_path])],
        exception_handlers=dict.fromkeys(
            (TurnlaneError, access.Refused, HTTPException, ClientDisconnect, Exception), _handle
        ),
    )
    app.router.redirect_slashes = False
    return app


class _Checked:
    """Refuses a request that fails a check before it is routed or its body is read."""

    def __init__(self, app: ASGIApp, checks: list[Check]) -> None:
        self._app, self._checks = app, checks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            try:
                for check in self._checks:
                    check(scope)
            except TurnlaneError as error:
                app = _refusal(error)
        await app(scope, receive, send)


def _endpoint(
    inbox: "Inbox",
    authorize: access.Authorize | None,
    by_method: dict[str, routes.Operation],
    uploads: reading.Uploads,
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        operation = by_method.get(request.method) or by_method["GET"]  # HEAD comes with GET.
        call = Call(inbox, request, access.OPERATOR)
        if authorize is not None:
            call.request, conversation = await _conversation_of(request, operation, uploads)
            call.access = await access.granted(authorize, call.request, conversation)
            confinement.check_route(call.access, operation, conversation)
            call.inbox = inbox._for(call.access)
        arguments = dict(request.path_params)
        if operation.query:
            arguments["query"] = reading.parse_query(request.query_params, operation.query)
        size = 0
        if operation.body:
            body = await reading.read_body(call.request, operation.body, uploads)
            size = len(body)
            arguments["body"] = reading.parse_body(body, operation.body)
            del body  # Up to 45 MiB that the commit need not wait beside.
        with uploads.holding(size), tracing.called_with(request.headers):
            await confinement.check_lanes(call, operation, arguments)
            answer = await operation.handler(call, **arguments)
        if answer is None:
            return Response(status_code=204)
        if isinstance(answer, Response):
            return answer
        admitted = operation.handler is routes.send and not answer.duplicate
        return _json(call.shown(answer), 202 if admitted else 200)

    return endpoint


async def _conversation_of(
    request: Request, operation: routes.Operation, uploads: reading.Uploads
) -> tuple[Request, str | None]:
    """The conversation that a request is about, and the request with its body still unread."""
    if not (operation.body and operation.body.names_conversation):
        named = request.path_params.get("conversation")
        return request, named and check_id("conversation", named)
    body = await reading.read_body(request, operation.body, uploads)

    async def again() -> dict[str, Any]:
        return {"type": "http.request", "body": bytes(body)}

    parsed: Any = reading.parse_body(body, operation.body)
    return Request(request.scope, again), check_id("conversation", parsed.conversation)


def _json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    headers = _HEADERS | dict(headers) if headers else _HEADERS
    return Response(to_json(value), status, headers, "application/json")


async def _handle(request: Request, error: Exception) -> Response:
    return _refusal(error)


def _refusal(error: Exception) -> Response:
    """Any failure in the one shape that errors have. Starlette still logs an unexpected one."""
    headers: Mapping[str, str] | None = None
    match error:
        case TurnlaneError():
            status, code, message = error.status, error.code, error.message
            headers = _ADVICE.get(status)
        case access.Refused(status=status, code=code, headers=headers):
            message = str(error)
        case HTTPException(status_code=status, headers=headers):
            codes = (known.code for known in BY_CODE.values() if known.status == status)
            code, message = next(codes, "invalid"), str(error.detail)
            if status in (404, 405):
                message += ". The routes are listed in /openapi.json."
        case ClientDisconnect():
            status, code, message = 400, "invalid", "The connection closed early. Send it again."
        case _:
            status, code, message = 500, "error", "The server failed. Its log has the cause."
    return _json(shapes.Refusal(shapes.Problem(code, message)), status, headers)
