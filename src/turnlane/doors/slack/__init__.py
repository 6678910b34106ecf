"""A Slack bot in front of an inbox."""

try:
    from turnlane.doors.slack.door import Slack
except ModuleNotFoundError as error:
    advice = f'{error}. Install it with: pip install "turnlane[slack]"'
    raise ModuleNotFoundError(advice, name=error.name) from None

__all__ = ["Slack"]
