"""Policies: the two presets, and how a conversation's own overrides sit on top."""

from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from turnlane.core.errors import Invalid

Preset = Literal["unattended", "attended"]
YEAR_S = 365 * 86_400
LONGEST_BACKOFF_S = 60.0
Seconds = Annotated[float, Meta(ge=0, le=YEAR_S)]
Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]


class Rules(msgspec.Struct, frozen=True, omit_defaults=True):
    """A policy with every field settled, as it is stored and as a status shows it."""

    # This is the only list of the fields. Give a new one a default: it is then left out of a
    # status until it is set, and the first release's `Client` refuses a field that it lacks.

    preset: Preset
    window: Seconds
    max_wait: Seconds
    when_busy: Literal["queue", "fold", "now"]
    drain: Literal["all", "one"]
    capacity: Count
    recovery: Literal["retry", "hold"]
    max_attempts: Count
    turn_timeout: Annotated[float, Meta(gt=0, le=YEAR_S)] | None
    follow: bool
    agent: str | None = None
    head_start: bool = False


#: The fields that can be set on top of a preset, with their types.
FIELDS = {f.name: f.type for f in msgspec.structs.fields(Rules) if f.name != "preset"}

PRESETS: dict[str, Rules] = {
    "unattended": Rules("unattended", 1.5, 5.0, "fold", "all", 1000, "retry", 5, 900.0, True),
    "attended": Rules("attended", 0.0, 5.0, "queue", "one", 16, "hold", 5, None, True),
}


def backoff(failures: int) -> float:
    """The delay in seconds after this many failures in a row: 1, doubling to 60."""
    return min(2.0 ** min(failures - 1, 6), LONGEST_BACKOFF_S)


def preset_rules(name: object) -> Rules:
    """The rules of a preset. Raises `Invalid` for an unknown name."""
    if not isinstance(name, str) or name not in PRESETS:
        raise Invalid(f"There is no policy preset {name!r}. Use 'attended' or 'unattended'.")
    return PRESETS[name]


def overridden(rules: Rules, fields: dict[str, Any]) -> Rules:
    """`rules` with `fields` on top. Raises `Invalid`, and names a field that is wrong."""
    for name in fields:
        if name not in FIELDS:
            known = ", ".join(FIELDS)
            raise Invalid(f"A policy has no field {name!r}. Its fields are preset, {known}.")
    try:
        return msgspec.convert(msgspec.structs.asdict(rules) | fields, Rules)
    except msgspec.ValidationError as error:
        raise Invalid(f"That policy is not valid: {error}.") from None


def stored_overrides(rules: Rules, fields: dict[str, Any]) -> tuple[Rules, Invalid | None]:
    """`rules` with each valid one of `fields` on top, and what is wrong with any other."""
    try:
        return overridden(rules, fields), None
    except Invalid as error:
        for name, value in fields.items():
            with suppress(Invalid):
                rules = overridden(rules, {name: value})
        return rules, error


class Policy:
    """A preset with any of its fields changed: `Policy("unattended", window=0.5)`.

    Every field reads as an attribute. Raises `Invalid` for an unknown name or a bad value.
    """

    __slots__ = ("rules",)

    def __init__(self, preset: str = "unattended", **fields: Any) -> None:
        self.rules = overridden(preset_rules(preset), fields)

    @classmethod
    def of(cls, policy: "Policy | str | dict[str, Any]") -> "Policy":
        """A policy from a preset's name, a table of fields, or a policy."""
        if isinstance(policy, Policy):
            return policy
        return cls(**policy) if isinstance(policy, dict) else cls(policy)

    def __getattr__(self, name: str) -> Any:
        if name not in Rules.__struct_fields__:
            raise AttributeError(f"A policy has no field {name!r}.")
        return getattr(self.rules, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.rules == other.rules

    def __hash__(self) -> int:
        return hash(self.rules)

    def __repr__(self) -> str:
        return repr(self.rules).replace("Rules", "Policy", 1)
