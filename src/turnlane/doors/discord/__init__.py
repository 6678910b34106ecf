"""A Discord bot in front of an inbox."""

try:
    from turnlane.doors.discord.door import Discord
except ModuleNotFoundError as error:
    advice = f'{error}. Install it with: pip install "turnlane[discord]"'
    raise ModuleNotFoundError(advice, name=error.name) from None

__all__ = ["Discord"]
