"""A tool with which a model hands its conversation to an operator."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from turnlane.core.jobs.ids import is_job
from turnlane.core.types import Tool
from turnlane.runtime.turn import Turn
from turnlane.tools.declaring import tool


class Escalation:
    """Offers `escalate`, everywhere but in a job. Use it only where an operator is watching."""

    def __call__(self, turn: Turn) -> list[Tool]:
        return [] if is_job(turn.conversation) else [tool(_Calls(turn).escalate)]


@dataclass
class _Calls:
    """The method's docstring is what the model is told about it."""

    turn: Turn

    async def escalate(
        self, reason: Annotated[str, Meta(description="What is needed, for the staff alone.")]
    ) -> str:
        """Hand this conversation to a member of staff, when the person asks for one or you cannot
        help. After this turn you will not answer until they hand it back.
        """
        await self.turn.escalate(reason)
        return "A member of staff will take over after this turn. Tell the person so, briefly."
