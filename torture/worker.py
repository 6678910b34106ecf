"""The process that gets killed: an inbox, its agent, and the commands that arrive on a socket."""

import asyncio
import logging
import random
import socket
import string
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from torture import head_start, operating, waiting
from torture.journal import Journal, Kind, Line
from turnlane import Inbox, Outgoing, Policy, Stale, Turn, TurnlaneError, Uncertain

#: No turn may run out of attempts, or the audit could not demand an answer to every message.
POLICY = Policy("unattended", window=0.02, max_wait=0.2, capacity=8, max_attempts=1_000_000)
SEPARATOR = "\n"
_RECEIVED: dict[str, Kind] = {waiting.PREFIX: "told", operating.PREFIX: "went_out"}


def work(db: str, journal: Path, lease: float, connection: socket.socket) -> None:
    """Serve until the other end of `connection` closes."""
    random.seed()
    logging.getLogger("turnlane").setLevel(logging.ERROR)  # Each take-over is a warning.
    asyncio.run(_serve(db, Recorder(Journal(journal)), lease, connection))


async def _dawdle() -> None:
    """Leave room for a kill to land."""
    await asyncio.sleep(random.uniform(0, 0.015))


class Recorder:
    """An agent and a receiver of replies that write down all that they see and do."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def agent(self, turn: Turn) -> str:
        def note(kind: Kind, *texts: str) -> None:
            self._journal.add(
                Line(kind, turn.conversation, turn.lane, turn.id, turn.attempt, texts)
            )

        async def effect() -> str:
            await _dawdle()
            note("effect")
            await _dawdle()
            return str(turn.attempt)

        note("began", *(entry.text for entry in turn.messages))
        try:
            await turn.stream("Working")
            with suppress(Uncertain):
                note("result", await turn.step("effect", effect))
            await _dawdle()
            note("folded", *(entry.text for entry in await turn.fold()))
            await _dawdle()
            return SEPARATOR.join(entry.text for entry in turn.messages)
        except (asyncio.CancelledError, Stale):
            note("cancelled")
            raise
        finally:
            note("ended")

    async def deliver(self, outgoing: Outgoing) -> None:
        await _dawdle()
        if outgoing.kind != "notice":
            kind = _RECEIVED.get(outgoing.conversation.rstrip(string.digits), "delivered")
            where = outgoing.conversation, outgoing.lane
            self._journal.add(Line(kind, *where, texts=(outgoing.text,), outgoing=outgoing.id))
        await _dawdle()

    async def watch(self, inbox: Inbox, conversation: str) -> None:
        """Note each attempt whose streamed text a person could see."""
        async with inbox.updates(conversation) as updates:
            async for each in updates:
                if each.text and each.turn and each.attempt:
                    where = conversation, each.lane or ""
                    self._journal.add(Line("shown", *where, each.turn, each.attempt))


async def _serve(db: str, recorder: Recorder, lease: float, connection: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)

    async def obey(number: int, method: str, arguments: Any, keywords: Any) -> None:
        try:
            answer = [number, None, await getattr(inbox, method)(*arguments, **keywords)]
        except TurnlaneError as refusal:
            answer = [number, refusal.code, refusal.message]
        writer.write(msgspec.json.encode(answer) + b"\n")

    inbox = Inbox(
        db,
        recorder.agent,
        policy=POLICY,
        lease=lease,
        deliver=recorder.deliver,
        agents={waiting.AGENT: waiting.agent, operating.AGENT: operating.agent},
    )
    async with inbox, asyncio.TaskGroup() as commands:
        watchers = [
            commands.create_task(recorder.watch(inbox, each)) for each in head_start.CONVERSATIONS
        ]
        writer.write(b"open\n")
        while request := await reader.readline():
            commands.create_task(obey(*msgspec.json.decode(request)))
        for watcher in watchers:
            watcher.cancel()
