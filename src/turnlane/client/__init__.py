"""The inbox's methods over HTTP."""

from turnlane.client.commands import Client
from turnlane.client.connection import Unreachable

__all__ = ["Client", "Unreachable"]
