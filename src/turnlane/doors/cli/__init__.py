"""The `turnlane` command. Each subcommand imports what it needs only when it is run."""

import importlib
import sys

import click

from turnlane.core.errors import Invalid, StoreUnavailable, TurnlaneError
from turnlane.doors.cli.terminal import one_line
from turnlane.extras import MissingExtra

#: Each subcommand and its module, in the order that the help lists them.
_COMMANDS = {
    "serve": "serve",
    "chat": "chat",
    **dict.fromkeys(("send", "status", "why", "export"), "messages"),
    **dict.fromkeys(("stop", "resume", "release", "send-now", "answer", "resolve"), "controls"),
    **dict.fromkeys(("reset", "rewind", "compact"), "history"),
    **dict.fromkeys(("take-over", "post", "hand-back", "dismiss", "outbox"), "people"),
    **dict.fromkeys(("schedule", "unschedule", "cancel-job"), "waiting"),
    **dict.fromkeys(("backup", "copy"), "operations"),
    **dict.fromkeys(("acp", "mcp"), "stdio"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="turnlane")
def turnlane() -> None:
    """A durable inbox and turn scheduler for LLM agents.

    Start with `turnlane serve`, then `turnlane chat` in another terminal.
    """


def main() -> None:
    """Run the command line. A failure that the user can mend is one line, with no traceback."""
    # httpx would import its own command line, and with it rich and Pygments, on every start.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        sys.exit(turnlane.main(prog_name="turnlane", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "turnlane"
        _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except click.ClickException as error:
        _fail(error.format_message())
    except (Invalid, StoreUnavailable, MissingExtra) as error:
        _fail(" ".join([str(error), *getattr(error, "__notes__", ())]))
    except TurnlaneError as error:
        _fail(f"{error} ({error.code})")
    except click.Abort:
        sys.exit(130)


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"turnlane: {one_line(message)}", err=True)
    sys.exit(status)
