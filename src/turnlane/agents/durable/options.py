"""What every adapter can be told, checked once."""

from collections.abc import Collection
from dataclasses import dataclass

from turnlane.core import limits
from turnlane.core.errors import Invalid
from turnlane.core.types import Audience


@dataclass(frozen=True)
class Options:
    """Raises `Invalid`, and names the keyword that is wrong."""

    context_tokens: int | None
    #: The names of the tools that are safe to run again.
    rerun: Collection[str]
    approval_audience: Audience
    approval_timeout: float | None
    summarise: object

    def __post_init__(self) -> None:
        if self.context_tokens is not None:
            limits.check_count("context_tokens", self.context_tokens, 1)
        is_listed = isinstance(self.rerun, list | tuple | set | frozenset)
        if not is_listed or not all(isinstance(name, str) for name in self.rerun):
            raise Invalid('`rerun` must be a list of tools\' names, such as ["search"].')
        if not (isinstance(self.summarise, bool) or callable(self.summarise)):
            raise Invalid("`summarise` must be True, False or an async function of a prompt.")
        limits.check_choice("approval_audience", self.approval_audience, Audience)
        if self.approval_timeout is not None:
            limits.check_seconds("approval_timeout", self.approval_timeout)
