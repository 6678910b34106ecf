"""A session's mode, which decides what its agent does without asking."""

from dataclasses import dataclass
from typing import Self

from acp import schema

Opened = schema.NewSessionResponse | schema.LoadSessionResponse


@dataclass
class Modes:
    """ACP has two ways to offer them. `option` is the id of the setting, for the newer way."""

    current: str
    #: What each is for, by its id.
    offered: dict[str, str]
    option: str | None = None
    #: The last that turnlane asked for. The agent may have left it since.
    asked: str | None = None

    @classmethod
    def of(cls, opened: Opened | schema.ConfigOptionUpdate | None) -> Self | None:
        for option in getattr(opened, "config_options", None) or ():
            if isinstance(option, schema.SessionConfigOptionSelect) and option.category == "mode":
                choices = [c for one in option.options for c in getattr(one, "options", [one])]
                offered = {choice.value: choice.description or choice.name for choice in choices}
                return cls(option.current_value, offered, option.id)
        if state := getattr(opened, "modes", None):
            offered = {mode.id: mode.description or mode.name for mode in state.available_modes}
            return cls(state.current_mode_id, offered)
        return None

    def follow(self, update: object) -> None:
        if isinstance(update, schema.CurrentModeUpdate):
            self.current = update.current_mode_id
        elif isinstance(update, schema.ConfigOptionUpdate) and (now := self.of(update)):
            self.current, self.offered = now.current, now.offered

    def notice(self) -> str:
        purpose = self.offered.get(self.current, "").rstrip(".")
        return f"The agent is in its mode {self.current!r}{f' ({purpose})' if purpose else ''}."
