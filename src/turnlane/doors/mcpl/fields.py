"""Reading a server's JSON one field at a time, so that a refusal names the field."""

from typing import Any, TypeVar

from turnlane.core.errors import TurnlaneError
from turnlane.core.limits import KIB, check_text
from turnlane.doors.mcpl.rpc import INVALID_PARAMS, Json, RpcError

T = TypeVar("T")

NAME_BYTES = KIB
_KINDS = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}


class Malformed(RpcError):
    """One item is not what the protocol says. Its siblings are not affected."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(INVALID_PARAMS, f"`{field}` {reason}.", {"field": field, "reason": reason})
        self.field = field


def echoed(item: object, name: str) -> str | None:
    """What names an item in its answer, however malformed the item is."""
    value = item.get(name) if isinstance(item, dict) else None
    return value[:NAME_BYTES] if isinstance(value, str) else None


class Fields:
    """A JSON object at `path` in a frame. `null` counts as absent; unknown fields are ignored."""

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise Malformed(path or "params", "must be an object")
        self.json: Json = value
        self._path = f"{path}." if path else ""

    def wrong(self, name: str, reason: str) -> Malformed:
        return Malformed(self._path + name, reason)

    def optional(self, name: str, kind: type[T]) -> T | None:
        value = self.json.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise self.wrong(name, f"must be {_KINDS[kind]}")

    def required(self, name: str, kind: type[T]) -> T:
        value = self.optional(name, kind)
        if value is None:
            raise self.wrong(name, "is missing")
        return value

    def flag(self, name: str) -> bool:
        value = self.json.get(name, False)
        if not isinstance(value, bool):
            raise self.wrong(name, f"must be {_KINDS[bool]}")
        return value

    def optional_name(self, name: str, limit: int = NAME_BYTES) -> str | None:
        """A short string, such as an id. An empty one counts as absent."""
        value = self.optional(name, str)
        try:
            return value if value and check_text(name, value, limit) else None
        except TurnlaneError:
            raise self.wrong(name, f"must be valid Unicode of at most {limit} bytes") from None

    def name(self, name: str, limit: int = NAME_BYTES) -> str:
        value = self.optional_name(name, limit)
        if value is None:
            raise self.wrong(name, "must not be missing or empty")
        return value

    def strings(self, name: str) -> list[str]:
        values: list[Any] = self.optional(name, list) or []
        if not all(isinstance(value, str) for value in values):
            raise self.wrong(name, "must be an array of strings")
        return values

    def inner(self, name: str) -> "Fields":
        return Fields(self.json.get(name), self._path + name)

    def each(self, name: str, most: int) -> list["Fields"]:
        values = self.required(name, list)
        if len(values) > most:
            raise self.wrong(name, f"must hold at most {most:,} items")
        return [Fields(value, f"{self._path}{name}[{at}]") for at, value in enumerate(values)]
