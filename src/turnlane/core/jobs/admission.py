"""What may be written to a job. Nobody would hear what came of anything else."""

from turnlane.core.errors import Invalid, Stale
from turnlane.core.jobs import ids
from turnlane.core.machine.state import State
from turnlane.core.records import MAIN


def must_admit(state: State, lane: str) -> None:
    """A job takes entries until it ends, and only in its one lane."""
    if not ids.is_job(state.id):
        return
    if (job := state.conversation.job) is None or job.outcome:
        raise Stale(f"{state.id!r} is no open job. Write to the conversation that started it.")
    if lane != MAIN:
        raise Invalid(f"A job has only the lane {MAIN!r}. Leave `lane` out.")
