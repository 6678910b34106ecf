"""Tools with which a model starts, awaits and cancels jobs."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from turnlane.core import limits
from turnlane.core.errors import NotFound
from turnlane.core.jobs.ids import handle_of, is_job, job_id
from turnlane.core.types import Job, Tool
from turnlane.runtime.turn import Turn
from turnlane.tools.declaring import tool

Handle = Annotated[str, Meta(description="The id that start_job gave, not the job's name.")]


class Jobs:
    """Offers `start_job`, `await_job` and `cancel_job`. A job runs `agent`, or else its parent's.

    A job is offered none of them, so that a model cannot multiply itself.
    """

    def __init__(self, agent: str | None = None) -> None:
        self._agent = None if agent is None else limits.check_id("agent's name", agent)

    def __call__(self, turn: Turn) -> list[Tool]:
        if is_job(turn.conversation):
            return []
        calls = _Calls(turn, self._agent)
        return [tool(calls.start_job), tool(calls.await_job), tool(calls.cancel_job)]


@dataclass
class _Calls:
    """Each method's docstring is what the model is told about it."""

    turn: Turn
    agent: str | None

    async def start_job(
        self,
        name: Annotated[str, Meta(description="A short name for the job.")],
        task: Annotated[str, Meta(description="All that it needs. It cannot see this chat.")],
    ) -> str:
        """Start long work, such as research, in the background while the chat goes on.

        Its result comes to you later as an event, so tell the person that you have started.
        """
        # A model may give two tasks one name.
        job = await self.turn._spawn(name, task, self.agent, task)
        return f"The job {handle_of(job.id)} has started. Its result will come as an event."

    async def await_job(self, job: Handle) -> str:
        """Wait for a job's result. The person waits too, so do this only if you need it now."""
        try:
            result = await self.turn.join(job_id(self.turn.conversation, job))
        except NotFound:
            listed = ", ".join(f"{handle_of(each.id)} ({each.name})" for each in await self._open())
            raise NotFound(f"No job has that id. Open jobs: {listed or 'none'}.") from None
        return f"Outcome: {result.outcome}.\n{result.text}".rstrip()

    async def cancel_job(self, job: Handle) -> str:
        """Cancel a job that has not ended."""
        id = job_id(self.turn.conversation, job)
        if any(each.id == id for each in await self._open()):
            await self.turn.inbox.cancel_job(self.turn.conversation, id)
        return await self.await_job(job)  # which keeps its event from starting another turn

    async def _open(self) -> list[Job]:
        return (await self.turn.inbox.status(self.turn.conversation, lane=self.turn.lane)).jobs
