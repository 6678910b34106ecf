"""How the inbox's commands reach the committer, and on whose behalf."""

import asyncio
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from turnlane.core import limits
from turnlane.core.errors import Invalid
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
        within: str | None = None,
    ) -> None:
        """`lanes` are all that a rewind may reach. Events' ids and keys are `within` a tenant."""
        self._opened, self._address, self._wrap = backend, address, wrap
        self._is_operator, self._lanes, self._within = is_operator, lanes, within

    def _addressed(self, address: str | None) -> Address | None:
        """A door's commands have its address. Any other is for `deliver`."""
        if address is None:
            return self._address
        if not limits.check_text("address", address, limits.LABEL_BYTES):
            raise Invalid("An address cannot be empty. Leave it out.")
        return Address("", address)

    def _submit(self, command: Command[T]) -> "asyncio.Future[T]":
        return self._backend.committer.admit(self._wrap(command) if self._wrap else command)
