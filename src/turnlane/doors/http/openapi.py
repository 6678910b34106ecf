"""The OpenAPI document, made from the routes' own types."""

import functools
import re
from typing import Annotated, Any, get_args, get_origin

import msgspec

from turnlane.core.errors import BY_CODE
from turnlane.doors.http import shapes
from turnlane.doors.http.routes import OPERATIONS, Operation, send, updates

Json = dict[str, Any]

_REF = "#/components/schemas/{name}"


@functools.cache
def document() -> Json:
    """The document, as OpenAPI 3.1."""
    from importlib.metadata import version  # Slow to import, and only this needs it.

    schemas: Json = {}
    paths: Json = {}
    for operation in OPERATIONS:
        described = _operation(operation, schemas)
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    paths["/healthz"] = {"get": _health(schemas)}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "turnlane",
            "version": version("turnlane"),
            "description": "A durable inbox and turn scheduler for LLM agents.",
        },
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schema(shape: Any, schemas: Json) -> Json:
    """A type's schema. The types that it refers to by name are added to `schemas`."""
    (schema,), named = msgspec.json.schema_components([shape], ref_template=_REF)
    schemas.update(named)
    return schema


def _json(shape: Any, schemas: Json) -> Json:
    return {"content": {"application/json": {"schema": _schema(shape, schemas)}}}


def _operation(operation: Operation, schemas: Json) -> Json:
    summary, _, more = (operation.handler.__doc__ or "").partition(". ")
    described = {
        "operationId": operation.handler.__name__,
        "summary": summary.rstrip("."),
        "description": f"{more} {'For operators only.' if operation.operator else ''}".strip(),
        "parameters": _parameters(operation, schemas),
        "responses": _successes(operation, schemas) | _refusals(operation, schemas),
    }
    if operation.body and operation.method != "DELETE":
        needed = operation.body is shapes.Send or any(
            field.required for field in msgspec.structs.fields(operation.body)
        )
        described["requestBody"] = {"required": needed, **_json(operation.body, schemas)}
    return described


def _parameters(operation: Operation, schemas: Json) -> list[Json]:
    parameters: list[Json] = [
        {"name": name, "in": "path", "required": True, "schema": _schema(shapes.Id, schemas)}
        for name in re.findall(r"{(\w+)}", operation.path)
    ]
    for field in msgspec.structs.fields(operation.query) if operation.query else ():
        # A query leaves a name out where Python has `None`.
        shape = field.type if field.default is not None else get_args(field.type)[0]
        parameters.append({"name": field.name, "in": "query", "schema": _schema(shape, schemas)})
    if operation.handler is updates:
        number = {"type": "string", "pattern": "^[0-9]*$"}
        parameters.append({"name": "Last-Event-ID", "in": "header", "schema": number})
    return parameters


def _successes(operation: Operation, schemas: Json) -> Json:
    if operation.answer is type(None):
        return {"204": {"description": "Done."}}
    if get_origin(operation.answer) is not Annotated:
        content = _json(operation.answer, schemas)
        if operation.handler is send:
            return {
                "202": {"description": "Admitted.", **content},
                "200": {"description": "A repeat of a stored message.", **content},
            }
        return {"200": {"description": "Done.", **content}}
    carried = get_args(operation.answer)[1]
    if carried is bytes:
        return {"200": {"description": "The bytes, as a download.", "content": {"*/*": {}}}}
    name = carried if isinstance(carried, str) else _schema(carried, schemas)["$ref"].split("/")[-1]
    events = {
        "description": f"Server-sent events. The `data` of each is JSON: one {name}.",
        "content": {"text/event-stream": {}},
    }
    idle = {"204": {"description": "Nothing runs."}} if operation.name == "ai_sdk_stream" else {}
    return {"200": events, **idle}


def _refusals(operation: Operation, schemas: Json) -> Json:
    codes: dict[int, list[str]] = {}
    for error in BY_CODE.values():
        if operation.body or error.status not in (409, 413, 429):
            codes.setdefault(error.status, []).append(error.code)
    content = _json(shapes.Refusal, schemas)
    return {
        str(status): {"description": ", ".join(names), **content} for status, names in codes.items()
    }


def _health(schemas: Json) -> Json:
    return {
        "operationId": "health",
        "summary": "Whether the inbox is open, its last commit worked and its tasks are running",
        "security": [],
        "responses": {
            "200": {"description": "It is.", **_json(dict[str, str], schemas)},
            "503": {"description": "It is not.", **_json(shapes.Refusal, schemas)},
        },
    }
