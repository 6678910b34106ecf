"""The chat on a terminal: finished lines scroll away above the live reply, queue and input."""

import asyncio
import contextlib

from prompt_toolkit import Application, print_formatted_text
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import FormattedText, StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import TextArea

from turnlane.core.errors import TurnlaneError
from turnlane.core.types import TURN_STATES
from turnlane.doors.cli.chat.panel import panel
from turnlane.doors.cli.chat.typed import COMMANDS, Quit, Typed
from turnlane.doors.cli.chat.view import Styled, View
from turnlane.doors.cli.terminal import inert, one_line, wrapped

PARTIAL_LINES = 12
PARTIAL_CHARACTERS = 3000
TYPED_AHEAD = 100

_STYLE = Style.from_dict(
    {
        "person": "bold ansicyan",
        "agent": "bold ansigreen",
        "note": "ansibrightblack",
        "warning": "ansiyellow",
        "error": "ansired",
        "state": "reverse",
    }
)


async def run(view: View) -> None:
    """Chat until the person leaves."""
    await _Screen(view).run()


class _Screen:
    def __init__(self, view: View) -> None:
        self._view = view
        self._lines: asyncio.Queue[str] = asyncio.Queue(TYPED_AHEAD)
        self._input = TextArea(
            prompt=[("class:person", "> ")],
            accept_handler=self._accept,
            history=InMemoryHistory(),
            completer=WordCompleter([f"/{name}" for name in COMMANDS], sentence=True),
            complete_while_typing=False,
            height=Dimension(min=1, max=10),
            dont_extend_height=True,
        )
        reply = Window(
            FormattedTextControl(self._reply),
            height=lambda: Dimension(max=PARTIAL_LINES if view.partial else 0),
            wrap_lines=True,
            dont_extend_height=True,
        )
        state = Window(FormattedTextControl(self._panel), wrap_lines=True, dont_extend_height=True)
        self._app: Application[None] = Application(
            Layout(HSplit([reply, state, self._input]), self._input),
            style=_STYLE,
            key_bindings=self._keys(),
            erase_when_done=True,
            min_redraw_interval=0.03,
            refresh_interval=0.5,  # For the time left, and a lost connection.
        )

    async def run(self) -> None:
        async with self._view.following(self._say, self._app.invalidate):
            name = one_line(self._view.conversation)
            await self._say(
                [("class:note", f"This is {name}. Type at any time; /help lists more.")]
            )
            with contextlib.suppress(EOFError):  # The terminal has gone.
                await self._app.run_async(pre_run=self._begin)

    def _begin(self) -> None:
        self._app.create_background_task(self._carry_out())

    async def _say(self, text: Styled) -> None:
        fitted = FormattedText(self._fitted(text))
        await run_in_terminal(lambda: print_formatted_text(fitted, style=_STYLE))

    def _fitted(self, text: Styled) -> Styled:
        """A label and its text, or a text alone, wrapped to the terminal's width."""
        *label, (style, rest) = text
        start = sum(len(piece) for _, piece in label)
        return [*label, (style, wrapped(rest, self._app.output.get_size().columns - 1, start))]

    def _reply(self) -> StyleAndTextTuples:
        # A window scrolls to its cursor, so this one shows the end of what has streamed.
        text = inert(self._view.partial[-PARTIAL_CHARACTERS:]).expandtabs()
        return [
            *self._fitted([("class:agent", "agent> "), ("", text)]),
            ("[SetCursorPosition]", ""),
        ]

    def _panel(self) -> StyleAndTextTuples:
        lines = panel(self._view)
        if not self._view.connected:
            lines = [("class:error", "The server is away. Reconnecting…")]
        pieces: StyleAndTextTuples = [(style, f"{line}\n") for style, line in lines[:-1]]
        return [*pieces, lines[-1]]

    def _accept(self, buffer: Buffer) -> bool:
        """Take the line. Returns whether it stays in the input."""
        if self._lines.full():
            return True
        self._lines.put_nowait(buffer.text)
        return False

    async def _carry_out(self) -> None:
        """Act on the lines one by one, so that they arrive in the order typed."""
        typed = Typed(self._view)
        while True:
            line = await self._lines.get()
            try:
                if told := await typed.carry_out(line):
                    await self._say([("class:note", inert(told))])
                await self._view.refresh_if_reachable()
            except Quit:
                self._app.exit()
                return
            except TurnlaneError as error:
                await self._refused(line, error)

    async def _refused(self, line: str, error: TurnlaneError) -> None:
        await self._say([("class:error", one_line(str(error)))])
        if line.startswith("/") and not line.startswith(("//", "/fold", "/edit")):
            return
        if self._input.text:
            await self._say([("class:error", "Not sent: "), ("", inert(line))])
        else:
            self._input.buffer.insert_text(line)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            event.current_buffer.validate_and_handle()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            lane = self._view.lane if self._view.connected else None
            has_attempt = lane and lane.state in TURN_STATES
            if self._input.text:
                event.current_buffer.reset()
            elif has_attempt and not self._lines.full():
                self._lines.put_nowait("/stop")
            else:
                event.app.exit()

        @keys.add("c-d", filter=Condition(lambda: not self._input.text))
        def leave(event: KeyPressEvent) -> None:
            if not self._lines.full():
                self._lines.put_nowait("/quit")  # Behind any line that is still on its way.

        return keys
