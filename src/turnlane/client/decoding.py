"""Reads a server's answers, with the states, kinds and reasons that a later release may add."""

from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

T = TypeVar("T")


def decode(answer: bytes | str, shape: type[T]) -> T:
    """JSON as `shape`, where any string passes for a `Literal`. Raises `msgspec.DecodeError`."""
    try:
        return msgspec.json.decode(answer, type=shape)
    except msgspec.ValidationError:
        built: T = _build(msgspec.json.decode(answer), shape)
        return built


def _build(value: Any, shape: Any) -> Any:
    origin, parts = get_origin(shape), get_args(shape)
    kind = origin or shape
    if origin is Literal and isinstance(value, str):
        return value
    if origin in (Union, UnionType) and value is not None:
        choices = [part for part in parts if part is not type(None)]
        if len(choices) == 1 or all(get_origin(choice) is Literal for choice in choices):
            return _build(value, choices[0])
    if origin is list and isinstance(value, list):
        return [_build(each, parts[0]) for each in value]
    if origin is dict and isinstance(value, dict):
        return {key: _build(each, parts[1]) for key, each in value.items()}
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and isinstance(value, dict):
        fields = msgspec.structs.fields(shape)
        if all(field.name in value for field in fields if field.required):
            return kind(
                **{f.name: _build(value[f.name], f.type) for f in fields if f.name in value}
            )
    return msgspec.convert(value, shape)
