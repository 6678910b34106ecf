"""JSON that is one line to every reader, for event streams and exports."""

from turnlane.core.limits import to_json

# JSON leaves these as they are, but `str.splitlines` and its like end a line at each.
_BREAKS = [(mark.encode(), b"\\u%04x" % ord(mark)) for mark in "\x85\u2028\u2029"]


def unbroken_json(value: object) -> bytes:
    """A value as JSON in UTF-8, with no line break of any kind and none at its end."""
    line = to_json(value)
    if not line.isascii():
        for mark, escaped in _BREAKS:
            line = line.replace(mark, escaped)
    return line
