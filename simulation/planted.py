"""`python -m simulation.planted`: plant faults, one at a time, and see each one caught.

Each is of a kind that a real agent product has had. It wraps one function of the product for the
length of a search, and is given the real function first.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any
from unittest import mock

from simulation.store import Transaction
from simulation.weather import Weather
from simulation.world import Outcome, run
from turnlane import AlreadyRead, StoreUnavailable, Turn
from turnlane.core.delivery import posts
from turnlane.core.events import firings, subjects, timers
from turnlane.core.events.push import Push
from turnlane.core.history import rewound
from turnlane.core.history.compaction import Compaction
from turnlane.core.jobs.parents import JobEnded
from turnlane.core.lanes import forecast, holding, lines, visiting
from turnlane.core.lanes.sending import Send, Withdraw
from turnlane.core.machine.command import AttemptCommand
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import JOBS, RECEIPTS, SUBJECTS
from turnlane.core.reads import lookups, views
from turnlane.core.records import TurnRow
from turnlane.core.turns import parking
from turnlane.core.turns.steps import BeginStep
from turnlane.core.workers.recovery import ColdStart
from turnlane.runtime.agenda import Agenda
from turnlane.runtime.attempt import Attempt
from turnlane.runtime.committer import Committer
from turnlane.runtime.tasks import Tasks

#: A fault that this many seeds do not show has escaped.
SEEDS = 400

Wrapper = Callable[..., Any]


@dataclass(frozen=True)
class Fault:
    """`wrapper` stands in for the attribute `name` of `owner`. Its docstring names the fault."""

    owner: object
    name: str
    wrapper: Wrapper
    #: Whether a seed's weather could show it.
    shows_in: Callable[[Weather], object]

    def hunt(self, first: int = 1) -> Outcome | None:
        """The first seed to break a promise with the fault planted, of those that are quick."""
        weathers = ((seed, Weather.draw(Random(seed))) for seed in range(first, first + SEEDS))
        seeds = (seed for seed, each in weathers if each.crowd == 1 and self.shows_in(each))
        real = getattr(self.owner, self.name)

        def faulty(*arguments: Any, **keywords: Any) -> Any:
            return self.wrapper(real, *arguments, **keywords)

        with mock.patch.object(self.owner, self.name, faulty):
            return next((each for each in map(run, seeds) if each.broken), None)


FAULTS: list[Fault] = []


def plant(
    owner: object, name: str, shows_in: Callable[[Weather], object] = bool
) -> Callable[[Wrapper], Wrapper]:
    def register(wrapper: Wrapper) -> Wrapper:
        FAULTS.append(Fault(owner, name, wrapper, shows_in))
        return wrapper

    return register


@plant(Agenda, "ring_in")
def lost_timer(real: Wrapper, agenda: Agenda, seconds: float) -> None:
    """A message waits for the next input or restart, because no timer is set"""


@plant(ColdStart, "apply", lambda w: w.crash and not w.shared and w.policy.recovery == "hold")
def eager_restart(real: Wrapper, command: ColdStart, state: State) -> None:
    """A restart sends what was only waiting, behind the person's back"""


@plant(Send, "apply")
def held_follow(real: Wrapper, send: Send, state: State) -> Any:
    """Held messages follow a new one"""
    message = real(send, state)
    for held in lines.piece(state, state.lane(send.lane), "held"):
        holding.release(state, state.lane(send.lane), held)
    return message


@plant(BeginStep, "apply", lambda w: w.agent_trouble and w.policy.recovery == "retry")
def guessed_step(real: Wrapper, step: BeginStep, state: State) -> Any:
    """A step whose outcome is uncertain runs again"""
    step.if_uncertain = "rerun"
    return real(step, state)


@plant(AttemptCommand, "held_lane", lambda w: w.lost_answer > 0.01)
def no_fence(real: Wrapper, command: AttemptCommand[Any], state: State) -> Any:
    """An attempt that has been ended writes into the one that took its place"""
    lane = state.lane(command.owner.lane)
    return (lane, lane.live) if lane.live else None


@plant(Transaction, "commit")
async def false_acknowledgement(real: Wrapper, *arguments: Any) -> None:
    """A commit that failed is acknowledged"""
    with suppress(StoreUnavailable):
        await real(*arguments)


@plant(Withdraw, "apply")
def false_withdrawal(real: Wrapper, withdraw: Withdraw, state: State) -> Any:
    """A withdrawal that lost its race with a turn reports success"""
    with suppress(AlreadyRead):
        return real(withdraw, state)
    return views.message(state, lookups.entry(state, withdraw.id))


@plant(forecast, "lane_state")
def false_busy(real: Wrapper, lane: Any, upcoming: Any) -> Any:
    """A lane with only held messages is shown as working"""
    state = real(lane, upcoming)
    return "waiting" if state == "idle" and lines.count(lane, "held") else state


@plant(Push, "apply")
def lost_receipt(real: Wrapper, push: Push, state: State) -> Any:
    """An event whose source repeats it is admitted twice"""
    receipt = real(push, state)
    for seen in state.known(RECEIPTS):
        state.remove(RECEIPTS, seen.scope, seen.key)
    return receipt


@plant(subjects, "mark_read")
def forgotten_read(real: Wrapper, state: State, entry: Any) -> None:
    """A retraction leaves no notice, although the agent has read the event"""
    real(state, entry)
    for subject in state.known(SUBJECTS):
        subject.history = "none"


@plant(State, "save")
def forgotten_save(real: Wrapper, state: State, record: Any) -> None:
    """A rule changes a turn's streamed length, and does not save it"""
    if not (isinstance(record, TurnRow) and record.state == "running" and record.streamed[0]):
        real(state, record)


@plant(Committer, "_blame")
def shared_backoff(real: Wrapper, committer: Committer, waiting: Any, error: Exception) -> None:
    """One conversation's fault is taken for the store's, so every other waits with it"""
    committer._fail([waiting], StoreUnavailable(str(error)))


@plant(Tasks, "repeat", lambda w: w.dying_task and w.lost_answer and not (w.crash or w.shutdown))
def silent_death(real: Wrapper, tasks: Tasks, *arguments: Any) -> None:
    """A task that dies is not started again"""
    real(tasks, *arguments)
    tasks._cancelled = True


@plant(State, "leave_pending")
def dropped_remainder(real: Wrapper, state: State, work: Any) -> None:
    """Stop holds only as many messages as one commit takes"""


@plant(parking, "is_only_waiting", lambda w: w.crash)
def never_parked(real: Wrapper, *arguments: Any) -> bool:
    """A restart cuts a turn that was only waiting for an answer"""
    return False


@plant(Turn, "_occurrence", lambda w: w.timers and w.agent_trouble)
def new_identity(real: Wrapper, turn: Turn, call: str) -> Any:
    """Each attempt asks its questions and sets its timers anew"""
    return real(turn, f"{call} {turn.attempt}")


@plant(timers, "_advance")
def firing_again(real: Wrapper, state: State, timer: Any, due: float) -> Any:
    """A timer is not advanced in the commit that fires it"""
    missed = real(state, timer, due)
    timer.due = timer.due or due
    return missed


@plant(firings, "cancel_nudges")
def late_nudge(real: Wrapper, state: State) -> None:
    """A nudge is sent although the person has written"""


@plant(JobEnded, "apply", lambda w: w.jobs and w.lost_answer)
def repeated_result(real: Wrapper, ended: JobEnded, state: State) -> None:
    """A job's result comes twice, when its relay is delivered again"""
    if (job := state.get(JOBS, state.id, ended.id)) and job.outcome:
        job.outcome = None
    real(ended, state)


@plant(parking, "end_wait", lambda w: w.jobs and w.crash)
def lost_wake(real: Wrapper, state: State, lane: Any, wait: Any, **how: Any) -> None:
    """A job ends while its parent is parked, and nothing starts the parent"""
    if lane.parked and not wait.question:
        lane.waits.remove(wait)
        state.touch(lane)
    else:
        real(state, lane, wait, **how)


@plant(Compaction, "_note")
def greedy_summary(real: Wrapper, *arguments: Any) -> None:
    """A summary covers a message whose turn had not yet answered it"""


@plant(rewound, "_covers_any")
def stale_summary(real: Wrapper, *arguments: Any) -> bool:
    """A summary of what was rewound stays in the history"""
    return False


@plant(visiting, "visit_all")
def talking_over(real: Wrapper, state: State, work: Any) -> None:
    """A turn that was running goes on to answer after an operator has taken over"""
    if work.action != "take_over":
        real(state, work)


@plant(posts, "_queued_through")
def answered_twice(real: Wrapper, *arguments: Any) -> list[Any]:
    """The agent answers a message that an operator's post has answered"""
    return []


@plant(Attempt, "stream", lambda w: w.head_start)
def early_text(real: Wrapper, attempt: Attempt, text: str) -> None:
    """An attempt with a head start shows its text, and then a further message has it run again"""
    with mock.patch.object(attempt, "provisional", None):
        real(attempt, text)


def main() -> int:
    escaped = 0
    for fault in FAULTS:
        caught = fault.hunt()
        if caught and caught.broken:
            promise, detail = caught.broken
            verdict = f"caught by seed {caught.seed}, as {promise.value!r}: {detail:.100}"
        else:
            verdict, escaped = f"ESCAPED {SEEDS} seeds", escaped + 1
        print(f"{fault.wrapper.__doc__}\n    {verdict}", flush=True)
    print(f"{len(FAULTS) - escaped} of {len(FAULTS)} caught.")
    return 1 if escaped else 0


if __name__ == "__main__":
    sys.exit(main())
