"""A conversation's side of its jobs: starting, joining and cancelling them, and their relays."""

from collections.abc import Iterable

from msgspec import Raw
from msgspec.structs import replace

from turnlane.core import limits
from turnlane.core.content import Content
from turnlane.core.delivery import outbox
from turnlane.core.errors import Invalid, NotFound, QueueFull
from turnlane.core.events import subjects
from turnlane.core.events.own import queue_event
from turnlane.core.machine.command import AttemptCommand, Command
from turnlane.core.machine.state import State, for_each, turn_id
from turnlane.core.machine.tables import ENTRIES, JOBS, Need
from turnlane.core.policy import FIELDS, PRESETS
from turnlane.core.reads import views
from turnlane.core.records import JobLink, JobRow, Lane, LineName, Wait
from turnlane.core.records.jobs import Cancelled, Changed, Spawned
from turnlane.core.turns import parking, waits
from turnlane.core.types import Attention, Job, JobOutcome, JobResult, Question, Update
from turnlane.core.workers.definitions import must_know_agent

SOURCE = "job"
#: The states of a job that Resume moves.
RESUMABLE = ("interrupted", "paused")
#: The states in which a job needs a person.
STALLED: tuple[Attention, ...] = ("interrupted", "paused", "blocked")

_WITHOUT_A_REPLY: dict[JobOutcome, str] = {
    "completed": "The job has ended with no reply.",
    "failed": "The job has failed.",
    "cancelled": "The job was cancelled.",
}


def _job(state: State, id: str) -> JobRow:
    job = state.get(JOBS, state.id, id)
    if job is None or not job.turn:
        raise NotFound(f"There is no job {id!r} in {state.id!r}. Check its status.")
    return job


def _log(state: State, type: str, job: JobRow) -> None:
    state.save(job)
    state.conversation.jobs_need = _needs(views.open_jobs(state))
    turn = turn_id(job.turn)
    state.log(
        Update(type, lane=job.lane, turn=turn, job=job.id, name=job.name, outcome=job.outcome)
    )


def _needs(jobs: list[JobRow]) -> list[Attention]:
    jobs = [job for job in jobs if not job.cancelling]
    needs: set[Attention] = {"question"} if any(job.questions for job in jobs) else set()
    return sorted(needs | {reason for reason in STALLED for job in jobs if job.state == reason})


class Spawn(AttemptCommand[Job]):
    """Start the job `id`, unless the turn has done so before."""

    id: str
    name: str
    task: str
    agent: str | None
    trace: str | None = None

    def size(self) -> int:
        return len(self.task)

    def needs(self) -> list[Need]:
        return [*AttemptCommand.needs(self), (JOBS, (self.conversation, self.id))]

    def apply(self, state: State) -> Job:
        lane, _ = self.running_lane(state)
        return views.job(state.get(JOBS, state.id, self.id) or self._start(state, lane))

    def _start(self, state: State, lane: Lane) -> JobRow:
        conversation, rules = state.conversation, state.rules
        link = JobLink(state.id, 1, conversation.generation)
        if own := conversation.job:
            link.depth, link.root_generation = own.depth + 1, own.root_generation
        if link.depth > limits.JOB_DEPTH:
            raise Invalid(f"Jobs nest at most {limits.JOB_DEPTH} deep. Do this work in the job.")
        if conversation.open_jobs >= limits.OPEN_JOBS:
            raise QueueFull(
                f"{state.id!r} already has {limits.OPEN_JOBS} open jobs. Join or cancel one first."
            )
        must_know_agent(state.snapshot.definitions, self.agent)
        reply_to = state.turn(lane.turn).reply_to
        job = JobRow(state.id, self.id, self.name, lane.turn, lane.name, lane.address, reply_to)
        rules = replace(rules, window=0.0, follow=True, agent=self.agent or rules.agent)
        preset = PRESETS[rules.preset]
        overrides = {n: v for n in FIELDS if (v := getattr(rules, n)) != getattr(preset, n)}
        spawned = Spawned(self.name, link, rules.preset, overrides)
        outbox.relay(state, job.id, spawned, text=self.task, trace=self.trace)
        conversation.open_jobs += 1
        _log(state, "job.started", job)
        return job


class Join(AttemptCommand[JobResult | None]):
    """Returns the job's result, and removes its event if that is unread. Otherwise it waits."""

    id: str

    def needs(self) -> list[Need]:
        return [*AttemptCommand.needs(self), (JOBS, (self.conversation, self.id))]

    def apply(self, state: State) -> JobResult | None:
        lane, live = self.running_lane(state)
        job = _job(state, self.id)
        if job.outcome is None:
            waits.begin(state, lane, Wait(job.id, live.attempt))
            if lane.name not in job.joiners:
                job.joiners.append(lane.name)
                state.save(job)
            return None
        event = state.get(ENTRIES, state.id, job.event)
        files = views.attachments(state, views.body_of(state, event.body)) if event else []
        if event and event.line:
            subjects.displace(state, event, "event.retracted")
        return JobResult(job.outcome, job.text, files)


class CancelJob(Command[None]):
    """Tell one of its own jobs to end. The outcome comes back as any other does."""

    id: str

    def apply(self, state: State) -> None:
        state.must_exist()
        cancel(state, [_job(state, self.id)], quiet=False)


def cancel(state: State, jobs: Iterable[JobRow], *, quiet: bool) -> None:
    wanted = [job for job in jobs if job.open]
    for_each(lambda job: outbox.relay_destination(state, job.id), wanted)
    for job in wanted:
        job.quiet |= quiet
        state.save(job)
        if not job.cancelling:
            job.cancelling = True
            outbox.relay(state, job.id, Cancelled())
            _log(state, "job.changed", job)


class JobChanged(Command[None]):
    """Take in what a job says of itself, and pass each new question on to whoever it is for."""

    id: str
    change: Changed

    def needs(self) -> list[Need]:
        return [(JOBS, (self.conversation, self.id))]

    def apply(self, state: State) -> None:
        job, change = state.get(JOBS, state.id, self.id), self.change
        if job and job.open and change.number > job.reports:
            job.reports, job.state = change.number, change.state
            _show_questions(state, job, change.questions, change.answered)
            _log(state, "job.changed", job)


def _show_questions(
    state: State, job: JobRow, questions: list[Question], answered: list[str]
) -> None:
    def log(type: str, id: str) -> None:
        state.log(Update(type, lane=job.lane, question=id, job=job.id))

    before = {question.id: None for question in job.questions}
    for question in questions:
        if question.id in before:
            del before[question.id]
        else:
            log("question.asked", question.id)
            if takeover := state.conversation.takeover:
                takeover.unasked.append(question.id)
            else:
                outbox.send_question(state, job.address, job.lane, question, job.reply_to)
    for id in before:
        log("question.answered" if id in answered else "question.closed", id)
    job.questions = questions


class JobEnded(Command[None]):
    """Queue a job's outcome as an event. A turn that is in `join` then takes it out again."""

    id: str
    outcome: JobOutcome
    reply: Content

    def size(self) -> int:
        return self.reply.stored_bytes + self.reply.size

    def needs(self) -> list[Need]:
        return [(JOBS, (self.conversation, self.id))]

    def apply(self, state: State) -> None:
        job = state.get(JOBS, state.id, self.id)
        if job is None or not job.open:
            return
        joiners = [each for each in for_each(state.lane, job.joiners) if waits.find(each, job.id)]
        # In a lane that is in `join`, no other turn can read it first.
        lane = joiners[0] if joiners else state.lane(job.lane)
        job.outcome, job.text = self.outcome, self.reply.text
        state.conversation.open_jobs -= 1
        _show_questions(state, job, [], [])
        _log(state, "job.ended", job)
        address = job.address if lane.name == job.lane else None
        text = _WITHOUT_A_REPLY[self.outcome]
        content = replace(self.reply or Content(text, len(text)))
        content.meta = Raw(limits.to_json({"job": job.name, "outcome": self.outcome}))
        line: LineName = "quiet" if job.quiet else "waking"
        job.event = queue_event(
            state, lane, line, content, source=SOURCE, id=job.id, address=address
        )
        for joiner in joiners:
            if wait := waits.find(joiner, job.id):
                parking.end_wait(state, joiner, wait, by_person=False)
