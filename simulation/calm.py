"""After the faults: everything finishes by itself, or names what a person can do, which works."""

import asyncio

from simulation import surfaces
from simulation.callers import Caller
from simulation.ledger import Conversation, Ledger, Promise
from simulation.workers import Worker
from turnlane.core.types import LaneStatus, Status

KEPT, ONCE, MOVING, HELD, FIXED, TRUE, WAITS = Promise

#: No wait of the engine's own is this long. Anything that moves starts the count again.
STRANDED_S = 300.0
FIRST_LOOK_S = 1.0
#: A timer that is due later than this was set before the clock went back.
SOON_S = 30.0
#: Each round of a person's actions finishes something, so a backlog needs only so many.
ROUNDS = 500


async def settle(ledger: Ledger, workers: list[Worker], *, without: str | None = None) -> None:
    """Finish every conversation, or all but one and its jobs."""
    finished: set[str] = set()
    for _ in range(ROUNDS):
        caller, statuses = await _come_to_rest(ledger, workers, finished, without)
        if caller is None or not statuses or ledger.broken:
            return
        for status in statuses:
            if not await _act(caller, status) and not status.jobs:
                await _read_back(caller, status)
                finished.add(status.id)
    ledger.check(False, MOVING, "a person's actions never finished the work")


async def serve_the_others(ledger: Ledger, workers: list[Worker], victim: str) -> None:
    """While one conversation is still damaged, each other one takes a new message and finishes."""
    caller, _ = await _come_to_rest(ledger, workers, set(), victim)
    for chat in list(ledger.conversations.values()) if caller else ():
        if caller and chat.id != victim and not chat.job:
            await caller.send((chat, "main"))
    await settle(ledger, workers, without=victim)


async def _come_to_rest(
    ledger: Ledger, workers: list[Worker], finished: set[str], without: str | None
) -> tuple[Caller | None, list[Status]]:
    """Wait until nothing will happen by itself. No worker is restarted to get there."""

    def chats() -> list[Conversation]:
        return [chat for chat in ledger.conversations.values() if chat.root.id != without]

    def position() -> int:
        return sum(chat.seq for chat in chats())

    quiet_s, pause_s, restless = 0.0, FIRST_LOOK_S, "no worker serves"
    while quiet_s < STRANDED_S and not ledger.broken:
        progress = position()
        await asyncio.sleep(pause_s)
        well = [w for w in workers if w.serving and not (w.leaving or w.process.frozen)]
        if well and len(well) == len(workers) and progress == position():
            caller = well[0].caller
            ids = [chat.id for chat in chats() if chat.exists and chat.id not in finished]
            statuses = [await caller.call("status", id, asks=[]) for id in ids]
            restless = next(filter(None, (_why_restless(ledger, each) for each in statuses)), "")
            restless = restless or _why_jobs_are_restless(chats(), statuses)
            restless = restless or (
                "" if all(w.caller.inbox.healthy for w in well) else "unhealthy"
            )
            for chat in chats():
                if "rule" in chat.timers:  # it would be taken for progress, for ever
                    await caller.unschedule((chat, "rule"))
            if not (restless or +ledger.asked) and progress == position():
                return caller, statuses
        moved = progress != position()
        quiet_s, pause_s = (0, FIRST_LOOK_S) if moved else (quiet_s + pause_s, 2 + quiet_s / 2)
    ledger.check(False, MOVING, "stranded: {}", restless or +ledger.asked)
    return None, []


def _why_restless(ledger: Ledger, status: Status | str) -> str:
    if isinstance(status, str):
        return f"a status is {status}"
    for name, lane in status.lanes.items():
        if lane.state in ("running", "waiting"):
            return f"{status.id} {name} is {lane.state} ({lane.waiting_for}, due {lane.due})"
        if _is_overdue(ledger, lane):
            return f"{status.id} {name} has a question that is past its deadline"
    if status.takeover and (ends := status.takeover.until) and ends.timestamp() < ledger.now() + 20:
        return f"{status.id} has a takeover that does not run out"
    if status.timers and status.timers[0].due.timestamp() < ledger.now() + SOON_S:
        return f"{status.id} has a timer that does not fire"
    return f"{status.id} has an outbox that does not drain" if status.outbox.pending else ""


def _is_overdue(ledger: Ledger, lane: LaneStatus) -> bool:
    return any(each.due and each.due.timestamp() < ledger.now() + 0.1 for each in lane.questions)


def _why_jobs_are_restless(chats: list[Conversation], statuses: list[Status]) -> str:
    """What passes between a job and its parent shows in no status until it has arrived."""
    for chat in chats:
        job = chat.job
        if job and job.is_orphan and chat.exists:
            return f"the job {chat.id} has not been erased"
        if job and not (job.is_orphan or job.outcome) and (job.ended or not chat.exists):
            return f"the job {chat.id} has not begun, or has not reported"
    lanes = [lane for status in statuses for lane in status.lanes.values()]
    needs_nobody = not any(lane.state not in ("idle", "joining") or lane.paused for lane in lanes)
    is_open = any(status.jobs for status in statuses)
    return "a job is open, and nothing will end it" if is_open and needs_nobody else ""


async def _act(caller: Caller, status: Status) -> bool:
    """Do what each lane says that a person can. False if none says anything."""
    chat, acted = caller.ledger.conversation(status.id), False
    if chat.seq != status.seq:
        return True  # one of its jobs has been acted on since
    if status.takeover:
        await caller.hand_back(chat)
        return True
    for name, lane in () if chat.job and chat.job.ended else status.lanes.items():
        _check_reasons(caller.ledger, chat, lane, status)
        if lane.state in ("asking", "blocked"):
            await caller.attend(chat)
        elif chat.job and (lane.state == "interrupted" or lane.paused):
            await caller.resume((chat.root, chat.id))
        elif lane.state == "interrupted":
            await caller.resume((chat, name))
        elif lane.held or lane.paused:
            await caller.release((chat, name))
        else:
            continue
        acted = True
        moved = chat.seq != status.seq or _is_overdue(caller.ledger, lane)
        caller.check(moved, MOVING, "nothing moves {} {}: {}", chat.id, name, lane)
        break
    return acted or await _clear(caller, chat, status)


async def _clear(caller: Caller, chat: Conversation, status: Status) -> bool:
    """Use the control of whatever else needs a person."""
    if "undelivered" in status.attention:
        await caller.mend_outbox(chat)
    elif failed := next((name for name, lane in status.lanes.items() if lane.failed), None):
        await caller.dismiss((chat, failed))
    else:
        is_clear = not status.attention or status.jobs or chat.job
        caller.check(is_clear, MOVING, "nothing clears {} of {}", status.attention, chat.id)
        return False
    return True


def _check_reasons(ledger: Ledger, chat: Conversation, lane: LaneStatus, status: Status) -> None:
    for shown in lane.queue if status.seq == chat.seq else ():
        entry = chat.entries[shown.id]
        quiet = not entry.push["wake"] if entry.push else not status.policy.follow
        reasons = {
            "wake": entry.kind != "message" and quiet,
            "turn": lane.state == "joining",
            "resolution": lane.state == "blocked",
            "person": entry.state == "held" or lane.paused or lane.state == "asking",
        }
        what = "{} waits for {} in a lane that is {}"
        true = reasons.get(str(shown.waiting_for))
        ledger.check(true, MOVING, what, entry.name, shown.waiting_for, lane.state)


async def _read_back(caller: Caller, status: Status) -> None:
    """All that was acknowledged is there, as it was read and answered."""
    chat = caller.ledger.conversation(status.id)
    page = await caller.inbox.transcript(chat.id, limit=1000)
    surfaces.check_items(caller.ledger, chat, page.items)
    whole = page.next is not None or len(page.items) == len(chat.transcript)
    whole = whole or chat.seq != status.seq
    caller.check(whole, KEPT, "the transcript of {} has lost items", chat.id)
    messages = [entry for entry in chat.entries.values() if entry.kind == "message"]
    for entry in caller.random.sample(messages, min(len(messages), 5)):
        await caller.look_at(entry)
