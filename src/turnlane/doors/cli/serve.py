"""`turnlane serve`: one worker with its HTTP door, from start-up to a clean exit."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from turnlane.core.errors import Invalid
from turnlane.doors.cli import config
from turnlane.doors.cli.agent import choose
from turnlane.doors.cli.logs import configure_logging
from turnlane.inbox import Inbox

#: What an agent that ignores its cancellation, or a thread of its own, may add to an exit.
EXIT_S = 2
OPEN_FILES = 65_536


@click.command(context_settings={"show_default": True})
@click.option("--db", default="turnlane.db", help="A SQLite file, or a postgresql:// URL.")
@click.option("--schema", default="turnlane", help="Where the tables are, on PostgreSQL.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs TURNLANE_TOKEN.")
@click.option("--port", default=8470, type=click.IntRange(0, 65_535), help="0 takes a free one.")
@click.option("--config", "config_path", type=Path, help="[default: turnlane.toml, if it exists]")
@click.option("--agent", "function", metavar="MODULE:FUNCTION", help="Your own agent function.")
@click.option("--model", metavar="NAME", help="A pydantic-ai model, as openai:gpt-5.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server that has --model.")
@click.option("--summarise", is_flag=True, help="Have --model summarise what no longer fits.")
@click.option("--acp-agent", metavar="COMMAND", help="A program that is an ACP agent.")
@click.option("--acp-mode", metavar="ID", help="Its mode, which decides what it asks about.")
@click.option("--acp-auth", metavar="ID", help="Its way to sign in, if it has several.")
@click.option("--policy", type=click.Choice(["attended", "unattended"]), help="[default: attended]")
@click.option("--concurrency", default=64, help="The most turns that this worker runs at once.")
@click.option("--grace", default=5.0, help="Seconds that an attempt has to end.")
@click.option("--lease", default=15.0, help="Seconds until a silent worker counts as dead.")
@click.option("--retention", default=7 * 86_400.0, help="Seconds that updates and receipts stay.")
def serve(
    db: str,
    host: str,
    port: int,
    config_path: Path | None,
    function: str | None,
    model: str | None,
    base_url: str | None,
    summarise: bool,
    acp_agent: str | None,
    acp_mode: str | None,
    acp_auth: str | None,
    policy: str | None,
    **options: Any,
) -> None:
    """Run an agent, with the HTTP API and the console. With none named, it is the demo."""
    from turnlane.doors.http.server import listen

    token = os.environ.get("TURNLANE_TOKEN", "").strip() or None
    if token and not token.isprintable():
        raise Invalid("TURNLANE_TOKEN has a control character, which no header can hold.")
    configured = config.load(config_path, policy)
    agent = choose(function, model, base_url, summarise, acp_agent, acp_mode, acp_auth)
    configure_logging()
    inbox = Inbox(db, agent, **vars(configured), **options)
    _allow_open_files()
    # The port comes before the store: opening that recovers it, and a failed start must not.
    with listen(host, port, token) as listener, asyncio.Runner(loop_factory=_loop()) as runner:
        runner.run(_run(inbox, [agent, *configured.agents.values()], listener, token))
        deadline = threading.Timer(EXIT_S, os._exit, [0])
        deadline.daemon = True
        deadline.start()


async def _run(
    inbox: Inbox, agents: list[object], listener: socket.socket, token: str | None
) -> None:
    from turnlane.doors.http.server import serving, url_of

    told = _told_to_stop()
    try:
        async with inbox, serving(inbox, listener, token) as http:
            click.echo(f"turnlane is serving at {url_of(listener)}")
            await asyncio.wait([told, http], return_when=asyncio.FIRST_COMPLETED)
            # HTTP stays up meanwhile, so a send is told `shutting_down` and watchers see the end.
            await inbox.shutdown()
    finally:
        for agent in agents:
            if hasattr(agent, "aclose"):
                await agent.aclose()


def _told_to_stop() -> asyncio.Future[None]:
    """Done at SIGTERM or Ctrl-C. A second Ctrl-C gives up the grace period, as a kill does."""
    loop = asyncio.get_running_loop()
    told = loop.create_future()

    def tell() -> None:
        if not told.done():
            told.set_result(None)

    def handle(number: int, frame: object) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if not loop.is_closed():
            loop.call_soon_threadsafe(tell)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handle)
    return told


def _loop() -> Callable[[], asyncio.AbstractEventLoop] | None:
    try:
        import uvloop
    except ImportError:
        return None
    return uvloop.new_event_loop


def _allow_open_files() -> None:
    """Each watcher is an open file, and the usual limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
