"""When a timer fires: once, or by a cron rule in a time zone."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Struct

from turnlane.core import limits
from turnlane.core.errors import Invalid

#: The first and the last moment that a `datetime` can hold in every time zone.
_EARLIEST, _LATEST = -62_135_000_000.0, 253_402_000_000.0
_RULE = "Write five fields, minute hour day month weekday, as in '0 9 * * MON-FRI'."


class Schedule(Struct):
    """One of a time, a delay and a rule."""

    at: float | None = None
    after: float = 0.0
    cron: str | None = None
    timezone: str | None = None

    def first(self, now: float) -> float:
        """Raises `Invalid` for a rule that never fires."""
        if self.cron is None:
            return now + self.after if self.at is None else self.at
        for due in times_after(self.cron, self.timezone, now):
            return due
        raise Invalid(f"The cron rule {self.cron!r} never fires. Check its day and month.")


def checked(
    at: datetime | str | None, after: float | None, cron: str | None, timezone: str | None
) -> Schedule:
    """Raises `Invalid`, and names the part that is wrong."""
    if sum(each is not None for each in (at, after, cron)) != 1:
        raise Invalid("A timer takes exactly one of `at`, `after` and `cron`.")
    if cron is not None:
        name = "UTC" if timezone is None else timezone
        return Schedule(cron=_checked_rule(cron), timezone=zone(name).key)
    if timezone is not None:
        raise Invalid("`timezone` goes with `cron`. Give `at` a zone of its own.")
    if after is not None:
        return Schedule(after=limits.check_seconds("delay `after`", after))
    return Schedule(at=_checked_time(at))


def _checked_time(at: datetime | str | None) -> float:
    try:
        moment = datetime.fromisoformat(at) if isinstance(at, str) else at
    except ValueError:
        moment = None
    if not isinstance(moment, datetime):
        raise Invalid(f"`at` must be a time, such as 2030-01-31T09:00:00+01:00, not {at!r:.60}.")
    if moment.utcoffset() is None:
        raise Invalid(f"The time {moment} has no time zone. Add one, such as Z or +01:00.")
    if not _EARLIEST <= moment.timestamp() <= _LATEST:
        raise Invalid(f"The time {moment} is out of range. Check its year.")
    return moment.timestamp()


def _checked_rule(cron: str) -> str:
    limits.check_text("cron rule", cron, limits.LABEL_BYTES)
    # A sixth field means seconds, which some libraries put first and others last.
    if len(fields := cron.split()) != 5:
        raise Invalid(f"The cron rule {cron!r:.100} does not have five fields. {_RULE}")
    try:
        CronSim(cron, datetime.min)
    except (CronSimError, TypeError) as error:
        raise Invalid(f"The cron rule {cron!r:.100} can never fire: {error}. {_RULE}") from None
    return " ".join(fields)


def zone(name: str) -> ZoneInfo:
    """Raises `Invalid`."""
    limits.check_text("time zone", name, limits.ID_BYTES)
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise Invalid(
            f"There is no time zone {name!r:.60}. Use an IANA name, such as 'Europe/Paris'."
        ) from None


def times_after(cron: str, timezone: str | None, last: float) -> Iterator[float]:
    """The rule's times that are later than `last`, in order."""
    for moment in CronSim(cron, datetime.fromtimestamp(last, ZoneInfo(timezone or "UTC"))):
        # Started in a repeated hour, or across a skipped one, it may give a time that has passed.
        if moment.timestamp() > last:
            yield (last := moment.timestamp())
