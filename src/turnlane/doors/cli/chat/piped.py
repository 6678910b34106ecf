"""The chat with no terminal: lines come on standard input, and the transcript goes out."""

import asyncio
import concurrent.futures
import contextlib
import io
import sys
import threading

import click

from turnlane.core.errors import TurnlaneError
from turnlane.doors.cli import files, words
from turnlane.doors.cli.chat.panel import panel
from turnlane.doors.cli.chat.typed import Quit, Typed
from turnlane.doors.cli.chat.view import Styled, View
from turnlane.doors.cli.terminal import inert, one_line

LOOK_S = 10


async def run(view: View) -> None:
    """Carry out each line. At the end of the input, stay until nothing more happens by itself."""
    changed = asyncio.Event()
    shown: list[str] = []

    def show_panel() -> None:
        changed.set()
        lines = [line for _, line in panel(view)]
        is_stalled = any(map(words.job_moves, view.jobs))
        if lines != shown and view.lane and (is_stalled or words.lane_moves(view.lane)):
            click.echo("\n".join(lines))
        shown[:] = lines

    refused = False
    async with view.following(_say, show_panel):
        typed = Typed(view)
        with contextlib.suppress(Quit):
            while line := await _next_line():
                refused |= not await _carried_out(typed, line)
                await view.refresh()
            while view.lane and words.goes_on(view.lane, view.jobs):
                changed.clear()
                try:
                    await asyncio.wait_for(changed.wait(), LOOK_S)
                except TimeoutError:
                    await view.refresh()  # Nobody is here to give up on a dead server.
    if refused:
        sys.exit(1)


async def _say(text: Styled) -> None:
    click.echo("".join(piece for _, piece in text))


async def _carried_out(typed: Typed, line: bytes) -> bool:
    try:
        if told := await typed.carry_out(files.decoded(line).rstrip("\r\n")):
            click.echo(inert(told))
    except TurnlaneError as error:
        click.echo(f"turnlane: {one_line(str(error))}", err=True)
        return False
    return True


def _next_line() -> asyncio.Future[bytes]:
    """Read on a daemon thread, since an executor's would keep the process until a line came."""
    line: concurrent.futures.Future[bytes] = concurrent.futures.Future()
    line.set_running_or_notify_cancel()
    # Unbuffered, so the thread holds no lock of the interpreter's when that exits.
    stdin = io.FileIO(sys.stdin.fileno(), closefd=False)
    threading.Thread(target=lambda: line.set_result(stdin.readline()), daemon=True).start()
    return asyncio.wrap_future(line)
