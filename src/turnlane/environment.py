"""Keeps this process's own tokens from the programs that it starts.

With the server's token an ACP agent could approve its own requests, and with a bot's speak as it.
"""

import os

_secret = {"TURNLANE_TOKEN", "TELEGRAM_BOT_TOKEN"}


def secret(variable: str) -> str | None:
    """A variable's value. From now on no child gets it."""
    _secret.add(variable)
    return os.getenv(variable)


def for_child() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _secret}
