"""Carries out what a person types: a message, an answer or a slash command."""

import os
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from turnlane.core.errors import Invalid
from turnlane.core.limits import check_choice
from turnlane.core.types import Mode, Question, Resolution, Upload
from turnlane.doors.answers import fitting
from turnlane.doors.cli import files
from turnlane.doors.cli.chat.view import View
from turnlane.doors.cli.controls import parse_result

#: Each command, with what follows it and what it does.
COMMANDS = {
    "stop": ("[keep|discard]", "end the turn, and hold the queue (or keep it, or discard it)"),
    "resume": ("", "run the interrupted turn again"),
    "retry": ("[TEXT]", "take the last turn back, and ask again (or ask TEXT instead)"),
    "dismiss": ("", "close the interrupted or failed turn"),
    "release": ("", "queue the held messages again"),
    "now": ("[N]", "run unread message N next, alone"),
    "fold": ("TEXT", "send a message into the running turn"),
    "edit": ("N TEXT", "change unread message N"),
    "move": ("N [M]", "put message N before M, or last"),
    "withdraw": ("[N]", "take unread message N back"),
    "answer": ("ANSWER", "answer the open question"),
    "cancel": ("NAME", "cancel a job or a timer"),
    "resolve": ("OUTCOME [JSON]", "say of the uncertain step: done, not_done or unknown"),
    "attach": ("PATH", "send a file with the next message"),
    "policy": ("PRESET", "make this conversation attended or unattended"),
    "reset": ("", "make the agent's history start afresh"),
    "help": ("", "show this"),
    "quit": ("", "leave; the agent goes on"),
}
_ALIASES = {"send-now": "now", "exit": "quit"}


class Quit(Exception):
    """The person has left."""


class Typed:
    """One person's input to one lane."""

    def __init__(self, view: View) -> None:
        self._view, self._client = view, view.client
        self._conversation, self._lane = view.conversation, view.lane_name
        self._files: list[Upload] = []
        self._unsent: tuple[str, str] | None = None

    async def carry_out(self, line: str) -> str | None:
        """Act on a line, and return anything to tell. Raises a `TurnlaneError`, or `Quit`."""
        if line.startswith("/") and not line.startswith("//"):
            word, rest = _split(line[1:])
            name = _ALIASES.get(word, word)
            if name not in COMMANDS:
                raise Invalid(f"There is no /{word:.40}. See /help, or begin with // to send it.")
            if rest and not COMMANDS[name][0]:
                raise _usage(name)
            command: Callable[[str], Awaitable[str | None]] = getattr(self, f"_{name}")
            return await command(rest)
        if self._spells_an_option(line):
            await self._answer(line)
        elif line.strip() or self._files:
            await self._send(line.removeprefix("/"), None)
        return None

    async def _send(self, text: str, mode: Mode | None) -> None:
        # A send that got no answer may have arrived, so its text keeps its id for another try.
        if self._unsent is None or self._unsent[0] != text:
            self._unsent = text, uuid.uuid4().hex
        await self._client.send(
            self._conversation,
            text,
            id=self._unsent[1],
            lane=self._lane,
            mode=mode,
            attachments=self._files,
        )
        self._unsent, self._files = None, []

    @property
    def _questions(self) -> list[Question]:
        return self._view.lane.questions if self._view.lane else []

    def _spells_an_option(self, text: str) -> bool:
        """Only of the turn's own question to the person. Any other takes /answer."""
        first = next(iter(self._questions), None)
        if not first or first.job or first.audience != "person":
            return False
        return bool(first.options and fitting(first, text))

    def _entry(self, number: str) -> str:
        """The id of the unread entry with this number, or of the only one."""
        ids = {str(number): id for id, number in self._view.numbers.items()}
        if not number and len(ids) == 1:
            (number,) = ids
        if number not in ids:
            choice = f"Choose one of {', '.join(ids):.80}." if ids else "Nothing is unread."
            raise Invalid(f"Give an unread message's number. {choice}")
        return ids[number]

    async def _stop(self, queue: Any) -> None:
        turn = self._view.lane.turn if self._view.lane else None
        # Naming the turn on the screen keeps a late Stop from ending the next one.
        running = turn.id if turn and turn.state == "running" else None
        await self._client.stop(
            self._conversation, lane=self._lane, turn=running, queue=queue or "hold"
        )

    async def _resume(self, _: str) -> None:
        await self._client.resume(self._conversation, lane=self._lane)

    async def _retry(self, text: str) -> None:
        if not (turn := self._view.lane and self._view.lane.turn):
            raise Invalid("There is no turn to retry.")
        await self._client.rewind(self._conversation, turn.id, again=True, text=text or None)

    async def _dismiss(self, _: str) -> None:
        await self._client.dismiss(self._conversation, lane=self._lane)

    async def _release(self, _: str) -> None:
        await self._client.release(self._conversation, lane=self._lane)

    async def _now(self, number: str) -> None:
        await self._client.send_now(self._conversation, self._entry(number))

    async def _fold(self, text: str) -> None:
        await self._send(text, "fold")

    async def _edit(self, rest: str) -> None:
        number, text = _split(rest)
        if not text:
            raise _usage("edit")
        await self._client.edit(self._conversation, self._entry(number), text)

    async def _move(self, rest: str) -> None:
        number, other = _split(rest)
        before = self._entry(other) if other else None
        await self._client.move(self._conversation, self._entry(number), before)

    async def _withdraw(self, number: str) -> str:
        message = await self._client.withdraw(self._conversation, self._entry(number))
        return f"Withdrawn: {message.text}"

    async def _answer(self, text: str) -> None:
        if not (questions := self._questions):
            raise Invalid("No question is open.")
        if not text:
            raise _usage("answer")
        question = next((each for each in questions if fitting(each, text)), questions[0])
        await self._client.answer(self._conversation, question.id, fitting(question, text) or text)

    async def _cancel(self, name: str) -> str:
        if job := next((job for job in self._view.jobs if name in (job.name, job.id)), None):
            await self._client.cancel_job(self._conversation, job.id)
        elif any(timer.name == name for timer in self._view.timers):
            await self._client.unschedule(self._conversation, name)
        else:
            raise Invalid("Give the name of a job or a timer, as in /cancel tea.")
        return f"Cancelled: {name}"

    async def _resolve(self, rest: str) -> None:
        if not self._view.lane or not self._view.lane.uncertain:
            raise Invalid("No step is uncertain.")
        outcome: Any
        outcome, result = _split(rest)
        check_choice("outcome", outcome, Resolution)
        step = self._view.lane.uncertain[0]
        await self._client.resolve(
            self._conversation, step.id, outcome, result=parse_result(result or None)
        )

    async def _attach(self, path: str) -> str:
        if not path:
            self._files = []
            return "No file goes with your next message."
        self._files.append(files.upload(Path(os.path.expanduser(path.strip().strip("'\"")))))
        names = ", ".join(file["name"] for file in self._files)
        return f"With your next message: {names}. /attach alone drops them."

    async def _policy(self, preset: Any) -> str:
        await self._client.set_policy(self._conversation, preset=preset.strip())
        return f"This conversation is {preset.strip()}."

    async def _reset(self, _: str) -> None:
        await self._client.reset(self._conversation)

    async def _help(self, _: str) -> str:
        lines = [f"{f'/{name} {takes}':26}{does}" for name, (takes, does) in COMMANDS.items()]
        keys = "Alt-Enter makes a new line. Ctrl-C clears it, or stops the turn. Ctrl-D leaves."
        return "\n".join([*lines, keys])

    async def _quit(self, _: str) -> None:
        raise Quit


def _split(text: str) -> tuple[str, str]:
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def _usage(name: str) -> Invalid:
    return Invalid(f"Write it as /{name} {COMMANDS[name][0]}".strip() + ".")
