"""How the inbox's commands reach the committer, and on whose behalf."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from turnlane.core import limits
from turnlane.core.machine.command import Command
from turnlane.core.records import Address
from turnlane.inbox.backend import Backend
from turnlane.inbox.reads import Reads

T = TypeVar("T")


def sender_name(value: str | None) -> str | None:
    if value is not None:
        limits.check_text("sender", value, limits.LABEL_BYTES)
    return value


class Submitting(Reads):
    """A command returns once it is durable. One that is refused has had no effect at all.

    Any of them may raise `Invalid`, `TooLarge`, `ShuttingDown`, or `StoreUnavailable`, after
    which it may or may not have happened.
    """

    def __init__(
        self,
        backend: Backend | None = None,
        address: Address | None = None,
        wrap: Callable[[Command[Any]], Command[Any]] | None = None,
        *,
        is_operator: bool = True,
        lanes: Collection[str] | None = None,
    ) -> None:
        self._opened, self._address, self._wrap = backend, address, wrap
        self._is_operator, self._lanes = is_operator, lanes

    def _submit(self, command: Command[T]) -> "asyncio.Future[T]":
        return self._backend.committer.admit(self._wrap(command) if self._wrap else command)
