"""Turns the absence of an optional package into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


class MissingExtra(ImportError):
    """A feature was used whose extra is not installed."""


@contextmanager
def required(extra: str) -> Iterator[None]:
    """Wrap the imports that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs the {extra!r} extra (no module {error.name!r}). "
            f'Install it with: pip install "turnlane[{extra}]"'
        ) from None
