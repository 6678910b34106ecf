"""The demo agent. It has no model, and works slowly enough to be interrupted."""

import asyncio
import re
from collections.abc import Sequence

from turnlane.core.errors import Uncertain
from turnlane.core.types import Message, Reply
from turnlane.runtime.turn import Turn

STAGES = ("Reading", "Thinking", "Writing")
SLOW_STAGES = 20
STAGE_S = 1.0
WORD_S = 0.02
CHARGE_S = 6.0
ROUNDS = 3
REMINDER_S = 10
JOB_S = 8
QUESTION_S = 24 * 3600
QUOTED_CHARACTERS = 200

_TIPS = (
    "Write to me while I work, or stop me. "
    "You can also send one word: `slow`, `ask`, `charge`, "
    "`rounds`, `remind`, `job` or `fail`."
)


async def agent(turn: Turn) -> Reply:
    """Repeat what was said, in visible stages. A few single words show one feature each."""
    writer = _Writer(turn)
    if turn.messages[0].source == "job" and turn.messages[0].meta.get("task"):
        await asyncio.sleep(JOB_S)
        return Reply("I looked into it, and the answer is 42.")
    await writer.say("I am the demo agent, with no model behind me.")
    feedback = None
    words = [entry.text.strip().lower() for entry in turn.messages if entry.kind == "message"]
    match words[-1] if words else None:
        case "ask":
            answer = await turn.ask("deploy", "May I pretend to deploy?", ["yes", "no"], QUESTION_S)
            await writer.say(f"You answered **{answer}**. That answer did not wait in the queue.")
        case "charge":
            await _charge(turn, writer)
        case "rounds":
            feedback = await _round(writer, 1)
        case "remind":
            await turn.schedule("tea", "The tea is ready.", after=REMINDER_S)
            await writer.say(f"I have set a timer for {REMINDER_S} s. It outlasts a restart.")
        case "job":
            await turn.spawn("research", "Look into it.")
            await writer.say("I have started a job, and will hear when it ends. Write on.")
        case "fail":
            if turn.attempt == 1:
                raise RuntimeError("The demo agent failed, as you asked. Its next attempt works.")
            await writer.say(f"This is attempt {turn.attempt}, and it worked.")
        case "slow":
            await _echo(
                turn, writer, [f"Stage {n + 1} of {SLOW_STAGES}" for n in range(SLOW_STAGES)]
            )
        case None if done := _rounds_done(turn):
            feedback = await _round(writer, done + 1)
        case _:
            await _echo(turn, writer, STAGES)
    return Reply(writer.text, feedback=feedback)


class _Writer:
    """Streams paragraphs word by word, and keeps them as the reply."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self.text = ""

    async def say(self, paragraph: str) -> None:
        for word in re.findall(r"\s*\S+", f"\n\n{paragraph}" if self.text else paragraph):
            self.text += word
            await self._turn.stream(word)
            await asyncio.sleep(WORD_S)


async def _echo(turn: Turn, writer: _Writer, stages: Sequence[str]) -> None:
    for stage in stages:
        await writer.say(f"{stage}…")
        await asyncio.sleep(STAGE_S)
        if folded := await turn.fold():
            await writer.say(f"I folded in {len(folded)} more.")
    for entry in turn.messages[:10]:
        await writer.say(_quoted(entry))
    if len(turn.messages) > 10:
        await writer.say(f"And {len(turn.messages) - 10} more.")
    if not await turn.history(1):
        await writer.say(_TIPS)


def _quoted(entry: Message) -> str:
    text = entry.text[:QUOTED_CHARACTERS] + ("…" if len(entry.text) > QUOTED_CHARACTERS else "")
    files = "".join(f" [{file.name or file.media_type}]" for file in entry.attachments)
    who = "You" if entry.kind == "message" else entry.source or "My own work"
    return f"{who} said: {text}{files}"


async def _charge(turn: Turn, writer: _Writer) -> None:
    async def charge() -> dict[str, str]:
        await asyncio.sleep(CHARGE_S)
        return {"receipt": f"demo-{turn.id}"}

    await writer.say(
        "Charging a pretend card. Stop me now, and nobody can know if it went through."
    )
    call = {"id": "charge", "name": "charge_card", "input": {"amount": 5, "currency": "EUR"}}
    await turn.emit("tool", call | {"state": "started"})
    try:
        result = await turn.step("charge_card", charge, input=call["input"])
    except Uncertain:
        await turn.emit("tool", call | {"state": "failed"})
        await writer.say("The charge may have gone through, so I will not make it again.")
    else:
        await turn.emit("tool", call | {"state": "finished", "output": result})
        await writer.say("The card was charged, once.")


async def _round(writer: _Writer, number: int) -> str | None:
    await writer.say(f"Round {number} of {ROUNDS}…")
    await asyncio.sleep(STAGE_S)
    if number >= ROUNDS:
        await writer.say("All the rounds are done.")
        return None
    await writer.say("My result goes to my next turn, as feedback.")
    return f"Round {number} is done."


def _rounds_done(turn: Turn) -> int:
    """How many rounds this turn's feedback reports."""
    feedback = " ".join(entry.text for entry in turn.messages if entry.kind == "feedback")
    return max(map(int, re.findall(r"Round (\d) is done", feedback)), default=0)
