"""The format of the server's log."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

from turnlane.doors.cli.terminal import inert, one_line

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure_logging() -> None:
    """Log to standard error: plain lines on a terminal, and one JSON object a line elsewhere.

    It leaves alone a process whose agent has already set logging up.
    """
    if logging.getLogger().handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain() if sys.stderr.isatty() else _Json())
    # Other libraries stay at WARNING: below it they log URLs and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("turnlane").setLevel(logging.INFO)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "event": record.getMessage(),
    }
    fields |= {k: v for k, v in vars(record).items() if k not in _STANDARD and k not in fields}
    if record.exc_info and (error := record.exc_info[1]) is not None:
        # An exception's own message is left out, because it may quote what a person wrote.
        fields["error"] = type(error).__name__
        frames = traceback.extract_tb(error.__traceback__)
        fields["stack"] = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return fields


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), default=str)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        stack = "".join(f"\n    {inert(frame)}" for frame in fields.pop("stack", ()))
        start = [fields.pop(name) for name in ("time", "level", "logger", "event")]
        return one_line(" ".join([*start, *(f"{k}={v}" for k, v in fields.items())])) + stack
