"""Timers: set and cancelled by name, and fired as an event in the commit that advances them."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice, takewhile
from typing import Any

import msgspec
from msgspec import Raw, Struct

from turnlane.core import content, limits
from turnlane.core.content import Content
from turnlane.core.errors import Invalid, QueueFull
from turnlane.core.events import firings, schedules
from turnlane.core.events.own import queue_event
from turnlane.core.events.schedules import Schedule
from turnlane.core.jobs import ids
from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import BODIES, ENTRIES, RECEIPTS, TIMERS, Need
from turnlane.core.reads import views
from turnlane.core.records import Address, Lane, ReceiptRow, TimerRow, TurnRow
from turnlane.core.turns.marks import OnceInTurn
from turnlane.core.types import Timer, Update

SOURCE = "timer"
#: One firing counts at most this many that were missed, since each must be worked out.
MISSED = 1000


class Setting(Struct):
    """A timer as it is asked for, checked."""

    name: str
    lane: str
    content: Content
    schedule: Schedule
    unless_message: bool

    def shown(self, due: float) -> Timer:
        cron, timezone = self.schedule.cron, self.schedule.timezone
        return Timer(self.name, self.content.text, self.lane, views.moment(due), cron, timezone)


def timer_name(value: object) -> str:
    return limits.check_id("timer's name", value)


def checked(
    name: str,
    text: str,
    lane: str,
    when: tuple[datetime | str | None, float | None, str | None, str | None],
    unless_message: bool,
    meta: Mapping[str, Any] | None,
) -> Setting:
    """`when` is `at`, `after`, `cron` and `timezone`. Raises `Invalid` or `TooLarge`."""
    limits.check_flag("unless_message", unless_message)
    if not (body := content.checked(text, meta=meta)):
        raise Invalid("A timer needs text, which the agent reads when it fires.")
    return Setting(timer_name(name), lane, body, schedules.checked(*when), unless_message)


def _set(state: State, setting: Setting, address: Address | None) -> float:
    if ids.is_job(state.id):
        raise Invalid("A job cannot have a timer. Set it in the conversation that started the job.")
    conversation, old = state.conversation, state.get(TIMERS, state.id, setting.name)
    body, schedule = setting.content, setting.schedule
    size, due = body.stored_bytes, schedule.first(state.now)
    if old is None and conversation.timers >= limits.TIMERS:
        raise QueueFull(f"{state.id!r} already has {limits.TIMERS:,} timers. Cancel one first.")
    if conversation.timer_bytes + size - (old.size if old else 0) > limits.TIMER_BYTES:
        raise limits.too_large("size of all the conversation's timers", limits.TIMER_BYTES)
    if old:
        firings.remove(state, old)
    state.open()
    timer = TimerRow(state.id, setting.name, setting.lane, body.text, size, due)
    timer.cron, timer.timezone, timer.meta = schedule.cron, schedule.timezone, body.meta
    timer.unless_message, timer.address = setting.unless_message, address
    state.save(timer)
    firings.count(state, timer, 1)
    state.set_alarm(due)
    state.log(Update("timer.set", lane=timer.lane, name=timer.name, due=views.moment(due)))
    return due


class SetTimer(Command[Timer]):
    """Set a timer, in place of any with its name. A repeat gets it as it stands, if it does."""

    setting: Setting
    address: Address | None = None
    id: str | None = None

    def size(self) -> int:
        return self.setting.content.stored_bytes

    def needs(self) -> list[Need]:
        timer: Need = (TIMERS, (self.conversation, self.setting.name))
        return [timer] if self.id is None else [timer, (RECEIPTS, (self._scope, self.id))]

    @property
    def _scope(self) -> str:
        return f"/timers/{self.conversation}/{self.setting.name}"

    def apply(self, state: State) -> Timer:
        receipt = state.get(RECEIPTS, self._scope, self.id) if self.id else None
        if receipt and receipt.due is not None:
            stored = state.get(TIMERS, state.id, self.setting.name)
            if stored and stored.due is not None:
                return views.timer(stored, stored.due)
            return self.setting.shown(receipt.due)
        due = _set(state, self.setting, self.address)
        if self.id:
            state.add(ReceiptRow(self._scope, self.id, state.now, due=due))
        return self.setting.shown(due)


class CancelTimer(Command[None]):
    name: str

    def needs(self) -> list[Need]:
        return [(TIMERS, (self.conversation, self.name))]

    def apply(self, state: State) -> None:
        if timer := state.get(TIMERS, state.id, self.name):
            firings.cancel(state, timer)


class SetTimerInTurn(OnceInTurn):
    """Its firings are answered where this turn's reply goes."""

    setting: Setting

    def size(self) -> int:
        return self.setting.content.stored_bytes

    def happen(self, state: State, lane: Lane, turn: TurnRow) -> float:
        return _set(state, self.setting, lane.address)


class CancelTimerInTurn(OnceInTurn):
    name: str

    def happen(self, state: State, lane: Lane, turn: TurnRow) -> None:
        CancelTimer(state.id, self.name).apply(state)


class Fire(Command[None]):
    """Queue the timer's event if it is still due. An unread one stands for this firing too."""

    name: str

    def needs(self) -> list[Need]:
        return [(TIMERS, (self.conversation, self.name))]

    def apply(self, state: State) -> None:
        timer = state.get(TIMERS, state.id, self.name)
        if timer is None or timer.due is None or timer.due > state.now:
            return
        due, lane = timer.due, state.lane(timer.lane)
        unread = state.one(ENTRIES, state.id, timer.firing) if timer.firing else None
        body = state.one(BODIES, unread.body) if unread else None
        missed = _advance(state, timer, due)
        state.log(Update("timer.fired", lane=lane.name, name=timer.name, due=views.moment(due)))
        if unread and body:
            meta = msgspec.json.decode(body.meta)
            body.meta = Raw(limits.to_json(meta | {"missed": meta["missed"] + missed + 1}))
            unread.revision += 1
            state.save(body)
            state.save(unread)
        else:
            _queue(
                state,
                lane,
                timer,
                {"timer": timer.name, "due": views.moment(due), "missed": missed},
            )


def _advance(state: State, timer: TimerRow, due: float) -> int:
    """Move it to its next time after now, if it has one. Returns how many times that passes."""
    timer.due, missed = None, 0
    if timer.cron:
        times = schedules.times_after(timer.cron, timer.timezone, due)
        missed = len(list(islice(takewhile(lambda time: time <= state.now, times), MISSED)))
        timer.due = next(schedules.times_after(timer.cron, timer.timezone, state.now), None)
        state.charge(missed)
    if timer.due is not None:
        state.set_alarm(timer.due)
    state.save(timer)
    return missed


def _queue(state: State, lane: Lane, timer: TimerRow, labels: dict[str, Any]) -> None:
    meta = Raw(limits.to_json(msgspec.json.decode(timer.meta) | labels))
    state.open(timer.address.door if timer.address else None)
    body = Content(timer.text, timer.size, meta)
    timer.firing = queue_event(
        state, lane, "firing", body, source=SOURCE, id=timer.name, address=timer.address
    )
