"""A job's own side: it begins, tells its parent of each change, and ends once."""

from msgspec import Raw
from msgspec.structs import replace

from turnlane.core.content import Content
from turnlane.core.delivery import outbox
from turnlane.core.events.own import queue_event
from turnlane.core.history.erasure import Delete
from turnlane.core.jobs import parents
from turnlane.core.lanes import controls, forecast
from turnlane.core.limits import key_of, to_json
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.reads import views
from turnlane.core.records import MAIN, JobLink, Lane
from turnlane.core.records.jobs import Changed, Ended, Spawned
from turnlane.core.types import JobOutcome, JobState


class BeginJob(Command[None]):
    """Make the job's conversation, unless it has begun before or has been called off."""

    spawned: Spawned
    task: Content

    def size(self) -> int:
        return self.task.size

    def apply(self, state: State) -> None:
        conversation, spawned, lane = state.conversation, self.spawned, state.lane(MAIN)
        if state.exists or conversation.generation:
            return
        conversation.preset, conversation.overrides = spawned.preset, spawned.overrides
        conversation.job = replace(spawned.link, reported=key_of("waiting", []))
        state.open("")
        task = replace(self.task, meta=Raw(to_json({"job": spawned.name, "task": True})))
        queue_event(state, lane, "waking", task, source=parents.SOURCE, id="task")


class EndJob(Command[None]):
    """Cancel the job. If it is not there, a `parent` that waits for it is told so."""

    parent: str | None = None

    def apply(self, state: State) -> None:
        if job := state.conversation.job:
            job.ending = job.ending or "cancelled"
            state.save_conversation()
        elif self.parent:
            _forbid_beginning(state)
            outbox.relay(state, self.parent, Ended("cancelled"))
        else:
            state.must_exist()


class EraseJob(Delete):
    """Erase a job whose parent is deleted. With `before`, only one from an earlier generation."""

    before: int | None = None

    def apply(self, state: State) -> int:
        job = state.conversation.job
        if job and self.before is not None and job.root_generation >= self.before:
            return 0
        if state.exists or state.conversation.bulk:
            state.conversation.job = None  # so that its parent is not told
            return Delete.apply(self, state)
        _forbid_beginning(state)
        return 0


def _forbid_beginning(state: State) -> None:
    conversation = state.conversation
    if not (state.exists or conversation.generation):
        conversation.generation, conversation.closed = 1, state.now
        state.save_conversation()


def review(state: State, job: JobLink) -> None:
    """After each change in a job: end it if that is due, or else tell its parent what is new."""
    main = state.lane(MAIN)
    if job.outcome is None:
        if outcome := job.ending or _completion(state, main):
            _end(state, job, outcome)
        else:
            _report(state, job, main)
    if job.outcome:
        _keep_still(state, main)
    forecast.settle(state)


def _keep_still(state: State, main: Lane) -> None:
    """Nothing runs in a job that has ended, since nobody would hear of what it did."""
    if main.live or main.parked or main.waits or forecast.next_turn(state, main):
        controls.Stop(state.id, MAIN).apply(state)
    if main.resumable:
        main.resumable = False
        state.touch(main)


def _completion(state: State, main: Lane) -> JobOutcome | None:
    conversation = state.conversation
    to_come = conversation.open_jobs or "waking" in main.lines
    to_come = to_come or any(conversation.unread.get(n) for n in ("queued", "held", "feedback"))
    return None if to_come or set(conversation.states) != {"idle"} else "completed"


def _end(state: State, job: JobLink, outcome: JobOutcome) -> None:
    job.outcome = outcome
    state.save_conversation()
    parents.cancel(state, views.open_jobs(state), quiet=True)
    body, size = job.reply or (None, 0)
    outbox.relay(state, job.parent, Ended(outcome), body=body, size=size)


def _report(state: State, job: JobLink, main: Lane) -> None:
    own_jobs = views.open_jobs(state)
    now_in: JobState = main.state or "idle"
    if now_in == "idle" and (main.paused or "held" in main.lines):
        now_in = "paused"
    if now_in in ("idle", "joining"):
        # A job that only waits for a stalled one of its own is shown in that one's state.
        now_in = next((each.state for each in own_jobs if each.state in parents.STALLED), now_in)
    questions = views.open_questions(state, main)
    questions += [question for each in own_jobs for question in each.questions]
    digest = key_of(now_in, [question.id for question in questions])
    if digest != job.reported:
        job.reports, job.reported = job.reports + 1, digest
        state.save_conversation()
        answered = [u.question or "" for u in state.updates if u.type == "question.answered"]
        outbox.relay(state, job.parent, Changed(job.reports, now_in, questions, answered))
