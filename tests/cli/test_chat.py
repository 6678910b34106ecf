"""`turnlane chat`, on a pseudo-terminal and on pipes."""

import asyncio
import contextlib
import os
import pty
import subprocess
import termios

import pyte
import pytest

from tests.http.watching import SCRIPTED, lane_when
from tests.support.server import DEADLINE_S, TURNLANE, Server, environment

ROWS, COLUMNS = 60, 110


class Terminal:
    """The chat in a terminal emulator, read as a person reads the screen."""

    def __init__(self, server, conversation):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        os.set_blocking(self._master, False)
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [*TURNLANE, "chat", conversation, "--url", server.url],
            env=environment(TERM="xterm"),
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)

    @property
    def text(self):
        with contextlib.suppress(OSError):
            while output := os.read(self._master, 65536):
                self._stream.feed(output)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip() + "\n"

    def type(self, keys):
        os.write(self._master, keys.encode())

    async def shows(self, *texts, without="\0"):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE_S / 2):
                while without in (shown := self.text) or not all(text in shown for text in texts):
                    await asyncio.sleep(0.05)
                return
        pytest.fail(f"{texts} never came:\n{self.text}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


@pytest.fixture
async def terminal(server, chat):
    with Terminal(server, chat) as opened:
        await opened.shows("idle\n>")
        yield opened


async def test_you_type_while_it_streams_and_arrange_the_queue(terminal):
    terminal.type("hang\r")
    await terminal.shows("you> hang", "agent> so far", "running")
    terminal.type("one\rtwo\rthree\r")
    await terminal.shows("3 queued", "1. queued (turn): one", "3. queued (turn): three")
    terminal.type("/withdraw 1\r/edit 3 drei\r/move 3 2\r")
    await terminal.shows("Withdrawn: one", "3. queued (turn): drei\n  2. queued (turn): two")
    terminal.type("\x03")
    await terminal.shows("interrupted, paused, 2 held", "interrupted by Stop", "/resume")
    terminal.type("/now 2\r")
    await terminal.shows("agent> echo two", "idle, 1 held", "3. held: drei")
    terminal.type("/release\r")
    await terminal.shows("agent> echo drei\n\nidle\n>")
    terminal.type("\x04")
    assert await asyncio.to_thread(terminal.process.wait, DEADLINE_S) == 0


async def test_questions_and_uncertain_steps_are_shown_with_their_way_out(terminal, client, chat):
    terminal.type("ask\r")
    await terminal.shows("asking", "Go on? [yes / no way]", "/answer yes")
    terminal.type("No way\r")
    await terminal.shows("agent> chose no way")
    async with client.updates(chat) as updates:
        terminal.type("charge\r")
        while (await anext(updates)).type != "step.started":
            pass
    await terminal.shows("you> charge", "running")
    terminal.type("/stop\r")
    await terminal.shows("blocked", '{"card":"secret-4242"}', "/resolve not_done")
    terminal.type('/resolve done "ok"\r/resume\r')
    await terminal.shows("agent> charged ok")


async def test_ctrl_c_stops_a_turn_that_waits_for_its_job(terminal):
    terminal.type("join hang\r")
    await terminal.shows("joining")
    terminal.type("\x03")
    await terminal.shows("interrupted by Stop")


async def test_retry_asks_again_and_a_doubled_slash_reaches_the_agent(terminal):
    terminal.type("one\r")
    await terminal.shows("agent> echo one", "idle")
    terminal.type("/retry uno\r")
    await terminal.shows("The agent forgets turn t1", "agent> echo uno")
    terminal.type("//compact\r")
    await terminal.shows("agent> echo /compact")


async def test_a_refused_message_stays_in_the_input(terminal, client, chat):
    await client.set_policy(chat, capacity=1)
    terminal.type("hang\r")
    await terminal.shows("running")
    terminal.type("fits\rtoo many\r")
    await terminal.shows("1. queued (turn): fits\n> too many\n")


async def test_long_lines_break_between_words(terminal):
    terminal.type("lighthouse " * 12 + "end\r")
    await terminal.shows("agent> echo" + " lighthouse" * 8 + "\n" + "lighthouse " * 4 + "end\n")


async def test_other_peoples_text_cannot_act_on_the_terminal(terminal, client, chat):
    await client.send(chat, "\x1b]0;owned\x07", sender="eve")
    await terminal.shows("eve> \\x1b]0;owned\\x07", "agent> echo \\x1b]0;owned\\x07")
    assert terminal.screen.title != "owned"


async def test_after_a_kill_it_shows_what_is_held_and_resume_replaces_the_partial(tmp_path):
    with Server(tmp_path, *SCRIPTED) as server, Terminal(server, "c") as terminal:
        await terminal.shows("idle\n>")
        terminal.type("hang\r")
        await terminal.shows("agent> so far")
        terminal.type("one\rtwo\r")
        await terminal.shows("2 queued")
        await lane_when(server.client(), "c", lambda lane: lane.turn.partial)
        server.kill()
        await terminal.shows("The server is away", without="running")
        server.start()
        await terminal.shows(
            "agent> so", "interrupted by a restart", "1. held: one", "2. held: two"
        )
        terminal.type("/resume\r")
        await terminal.shows("agent> echo hang", "idle, 2 held", without="so far")


def test_on_pipes_it_sends_each_line_and_stays_for_the_replies(server, chat):
    ran = server.run("chat", chat, input="\ufeffone\r\n//two\n/nope\n")
    assert ran.stdout.split("\n\n") == [
        "you> one\nagent> echo one",
        "you> /two\nagent> echo /two",
        "",
    ]
    assert (ran.returncode, "There is no /nope" in ran.stderr) == (1, True)


async def test_the_other_slash_commands_reach_the_inbox(server, client, chat, tmp_path):
    (tmp_path / "my notes.txt").write_text("notes")
    lines = [f"/attach '{tmp_path}/my notes.txt'", "/reset x", "/policy unattended", "/reset"]
    ran = server.run("chat", chat, input="\n".join([*lines, "/help", "/fold see this"]))
    assert "/withdraw [N]" in ran.stdout
    assert ran.stderr == "turnlane: Write it as /reset.\n"
    reset, item, _ = (await client.transcript(chat)).items
    assert (reset.kind, await item.attachments[0].read()) == ("reset", b"notes")
    assert (await client.message(chat, item.id)).mode == "fold"
    assert (await client.status(chat)).policy.preset == "unattended"
