"""The stated limits, and the checks that keep bad input away from the rules."""

import hashlib
import math
import re
from itertools import repeat
from typing import Any, get_args

import msgspec

from turnlane.core.errors import Invalid, TooLarge

KIB = 1024
MIB = 1024 * KIB

ID_BYTES = 256
TEXT_BYTES = MIB
ATTACHMENT_BYTES = 25 * MIB
ATTACHMENTS = 100
META_BYTES = 64 * KIB
META_DEPTH = 32
REPLY_BYTES = 16 * MIB
RESULT_BYTES = 8 * MIB
RESULT_DEPTH = 128
ACTIVITY_BYTES = 64 * KIB
NOTICE_DATA_BYTES = 4 * KIB
REASON_BYTES = 4 * KIB
LABEL_BYTES = KIB
URL_BYTES = 8 * KIB
OPTIONS = 100
QUESTION_DATA_BYTES = 64 * KIB
TIMERS = 1000
#: The texts and `meta` of one conversation's timers, which a status loads together.
TIMER_BYTES = 8 * MIB
OPEN_JOBS = 32
JOB_DEPTH = 3
PAGE_ITEMS = 1000
RENDER_S = 5.0
#: A stored time that is further ahead than this means that the clock was set back.
CLOCK_SLACK_S = 0.05

_ALWAYS_JSON = frozenset({str, int, bool, type(None)})
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f/\ud800-\udfff]")
_ESCAPED = re.compile(r"[\x00-\x1f\x7f-\x9f/%\ud800-\udfff]")


def plain(value: object) -> object:
    """Encodes a subclass of a JSON type, such as a framework's own `str`, as that type."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"it holds a {type(value).__name__}")


to_json = msgspec.json.Encoder(enc_hook=plain).encode


def check_id(what: str, value: object) -> str:
    """Return an id that fits, or raise `Invalid`."""
    if not isinstance(value, str):
        raise Invalid(f"The {what} must be a string, not {type(value).__name__}.")
    if len(value) > ID_BYTES or _UNFIT.search(value) or len(value.encode()) > ID_BYTES:
        problem = f"must be at most {ID_BYTES} bytes, with no control character and no '/'"
    elif not value.strip("."):
        problem = "must not be empty or only dots"
    else:
        return value
    raise Invalid(f"The {what} {value[:60]!r} {problem}. escape_id() makes an outside id fit.")


def escape_id(value: str | int) -> str:
    """Make an outside id fit. The result is stable, and two different ids stay different."""
    escaped = _ESCAPED.sub(_escape_match, str(value))
    if not escaped.strip("."):
        escaped = _percent(escaped) or "%"
    if len(escaped.encode()) <= ID_BYTES:
        return escaped
    digest = hashlib.sha256(escaped.encode()).hexdigest()
    return f"{escaped.encode()[:180].decode(errors='ignore')}%%{digest}"


def key_of(*parts: object, size: int = 10) -> str:
    """A short, fixed-length key for any name."""
    return hashlib.blake2b(to_json(parts), digest_size=size).hexdigest()


def _escape_match(unfit: re.Match[str]) -> str:
    return _percent(unfit.group())


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode(errors="surrogatepass"))


def check_text(what: str, value: object, limit: int = TEXT_BYTES) -> int:
    """Return a text's size in UTF-8, or raise `Invalid` or `TooLarge`."""
    if not isinstance(value, str):
        raise Invalid(f"The {what} must be a string, not {type(value).__name__}.")
    size = len(value)
    if size <= limit and not value.isascii():
        try:
            size = len(value.encode())
        except UnicodeEncodeError as error:
            raise Invalid(
                f"The {what} is not valid Unicode: it has a lone surrogate at {error.start}."
            ) from None
    if size > limit:
        raise too_large(what, limit)
    return size


def check_json(what: str, value: object, limit: int, depth: int = RESULT_DEPTH) -> bytes:
    """Return a value as compact JSON, or raise `Invalid` or `TooLarge`.

    Only what comes back equal is JSON here, apart from tuples, which come back as lists.
    """
    level, seen = [value], 0
    for remaining in range(depth, -1, -1):
        level = _children(what, level, remaining, depth)
        if not level:
            break
        if (seen := seen + len(level)) > limit:
            raise too_large(what, limit)
    try:
        encoded = to_json(value)
    except (TypeError, ValueError) as error:
        raise Invalid(f"The {what} is not JSON: {error}.") from None
    if len(encoded) > limit:
        raise too_large(what, limit)
    return encoded


def _children(what: str, level: list[Any], remaining: int, depth: int) -> list[Any]:
    children: list[Any] = []
    for node in [node for node in level if type(node) not in _ALWAYS_JSON]:
        if isinstance(node, dict | list | tuple):
            if not remaining:
                raise Invalid(f"The {what} is nested more than {depth} levels deep. Flatten it.")
            if isinstance(node, dict) and not all(map(isinstance, node, repeat(str))):
                raise Invalid(f"The {what} is not JSON: its keys must be strings.")
            children += node.values() if isinstance(node, dict) else node
        elif isinstance(node, float) and not math.isfinite(node):
            raise Invalid(f"The {what} is not JSON: it holds {node}.")
        elif not (node is None or isinstance(node, str | int | float)):
            raise Invalid(f"The {what} is not JSON: it holds a {type(node).__name__}.")
    return children


def check_choice(what: str, value: object, choices: Any) -> None:
    """Raise `Invalid` unless `value` is one of the `Literal` type `choices`."""
    if value not in get_args(choices):
        shown = repr(value)[:60]
        raise Invalid(f"The {what} must be one of {', '.join(get_args(choices))}, not {shown}.")


def check_flag(what: str, value: object) -> None:
    """Raise `Invalid` unless `value` is a bool."""
    if not isinstance(value, bool):
        raise Invalid(f"`{what}` must be true or false, not {repr(value)[:60]}.")


def check_seconds(what: str, value: object) -> float:
    """Return a duration, or raise `Invalid`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise Invalid(f"The {what} must be a number of seconds from 0, not {repr(value)[:60]}.")
    return value


def check_count(what: str, value: object, least: int, most: int = 2**62) -> int:
    """Return a whole number in a range, or raise `Invalid`."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        upper = f" to {most:,}" if most < 2**62 else ""
        raise Invalid(f"`{what}` must be a whole number from {least}{upper}, not {value!r:.60}.")
    return value


def too_many_attachments() -> TooLarge:
    return TooLarge(f"A message takes at most {ATTACHMENTS} attachments. Send fewer.")


def too_large(what: str, limit: int) -> TooLarge:
    """The refusal for input past a limit in bytes."""
    size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit / KIB:g} KiB"
    return TooLarge(f"The {what} is over the limit of {size}. Send less.")
