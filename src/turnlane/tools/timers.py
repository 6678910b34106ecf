"""Tools with which a model learns the time, and sets, lists and cancels timers."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from msgspec import Meta

from turnlane.core.errors import Invalid
from turnlane.core.events.schedules import zone
from turnlane.core.jobs.ids import is_job
from turnlane.core.types import Timer, Tool
from turnlane.runtime.turn import Turn
from turnlane.tools.declaring import tool

#: A list goes into the model's context.
LISTED_CHARACTERS = 200

Name = Annotated[str, Meta(description="A short name for the timer, such as 'standup'.")]
Zone = Annotated[
    str, Meta(description="An IANA time zone. Leave it out unless the person has named one.")
]


class Timers:
    """Offers `current_time`, `set_timer`, `list_timers` and `cancel_timer`.

    `timezone` is the person's, as an IANA name or a function of the turn that gives one. A job is
    offered only the time. Raises `Invalid` for an unknown zone.
    """

    def __init__(self, timezone: str | Callable[[Turn], str] = "UTC") -> None:
        self._timezone = timezone if callable(timezone) else zone(timezone).key

    def __call__(self, turn: Turn) -> list[Tool]:
        name = self._timezone if isinstance(self._timezone, str) else self._timezone(turn)
        calls = _Calls(turn, zone(name).key)
        if is_job(turn.conversation):
            return [tool(calls.current_time)]
        offered = (calls.current_time, calls.set_timer, calls.list_timers, calls.cancel_timer)
        return [tool(call) for call in offered]


@dataclass
class _Calls:
    """Each method's docstring is what the model is told about it."""

    turn: Turn
    timezone: str

    async def current_time(self, timezone: Zone = "") -> str:
        """The date, weekday and time now, in the person's time zone."""
        return self._local(await self.turn._now(), timezone)

    async def set_timer(
        self,
        name: Name,
        text: Annotated[str, Meta(description="What you are to do or say when it fires.")],
        after_seconds: Annotated[float, Meta(description="Once, in this many seconds.")] = 0,
        at: Annotated[str, Meta(description="Once, at a local time: 2030-01-31T09:00.")] = "",
        cron: Annotated[
            str, Meta(description="Again and again: '0 9 * * MON-FRI' is weekdays at nine.")
        ] = "",
        timezone: Zone = "",
        unless_message: Annotated[
            bool, Meta(description="Cancel it if the person writes before it fires.")
        ] = False,
    ) -> str:
        """Set a reminder or a schedule. Give exactly one of after_seconds, at and cron.

        When it fires you get its text as an event, and your reply goes to the person. It replaces
        any timer of the same name.
        """
        timezone = zone(timezone or self.timezone).key
        timer = await self.turn.schedule(
            name,
            text,
            at=_in_zone(at, timezone) if at else None,
            after=after_seconds or None,
            cron=cron or None,
            timezone=timezone if cron else None,
            unless_message=unless_message,
        )
        return f"The timer is set. {self._described(timer, timezone)}"

    async def list_timers(self) -> str:
        """This conversation's timers, the soonest first."""
        lines = [self._described(timer, timer.timezone) for timer in await self._timers()]
        return "\n".join(lines) or "There are no timers."

    async def cancel_timer(self, name: Name) -> str:
        """Cancel one of this conversation's timers."""
        was_set = any(timer.name == name for timer in await self._timers())
        await self.turn.unschedule(name)
        return "The timer is cancelled." if was_set else "No timer has that name. List them."

    async def _timers(self) -> list[Timer]:
        return (await self.turn.inbox.status(self.turn.conversation, lane=self.turn.lane)).timers

    def _described(self, timer: Timer, timezone: str | None) -> str:
        rule = f", and then by the rule {timer.cron!r}" if timer.cron else ""
        text = timer.text[:LISTED_CHARACTERS]
        return f"{timer.name!r} fires on {self._local(timer.due, timezone)}{rule}: {text!r}"

    def _local(self, moment: datetime, timezone: str | None) -> str:
        local = moment.astimezone(zone(timezone or self.timezone))
        return f"{local:%A %Y-%m-%d %H:%M:%S} ({local.tzinfo})"


def _in_zone(at: str, timezone: str) -> datetime:
    try:
        moment = datetime.fromisoformat(at)
    except ValueError:
        raise Invalid(f"`at` must be like 2030-01-31T09:00, not {at!r:.60}.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone(timezone))
