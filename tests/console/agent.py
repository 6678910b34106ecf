"""The agent behind the console's tests. Files in the server's folder steer it and record it."""

import asyncio
import json
from pathlib import Path

from turnlane import Reply, RetryLater, Turn

# An astral character, since offsets count code points and a browser's strings do not.
BEGINNING = "So far 🙂 so **good**."
MIDDLE = " And more."


def note(what: str) -> None:
    with Path("journal").open("a") as journal:
        print(json.dumps(what), file=journal)


async def passing(gate: str) -> None:
    while not Path(f"{gate}.open").exists():
        await asyncio.sleep(0.03)


async def scripted(turn: Turn) -> Reply | str:
    """The first word of the turn's first entry says what it does."""
    note(f"read {turn.text}")
    match turn.text.split(" ")[0]:
        case "work":
            await turn.stream(BEGINNING)
            await passing("middle")
            await turn.stream(MIDDLE)
            await passing("end")
            await turn.fold()
        case "hand":
            return Reply("Handed over.", feedback="results")
        case "results":
            await turn.step("prepare", prepare)
            receipt = await turn.step("provider", provider, input={"amount": 5})
            return f"Receipt {receipt}."
        case "choose":
            return f"Chose {await turn.ask('deploy', 'Deploy to production?', ['Yes', 'No'])}."
        case "name":
            return f"Named {await turn.ask('name', 'What shall I call it?')}."
        case "delegate":
            await turn.schedule("standup", "Remind me of the stand-up.", cron="0 9 * * MON-FRI")
            job = await turn.spawn("refund", turn.text.partition(" ")[2])
            return f"Joined {(await turn.join(job)).outcome}."
        case "approve":
            about = {"order": "A-1", "amount": 5}
            return await turn.ask(
                "ok", "Refund A-1?", ["Yes", "No"], data=about, audience="operator"
            )
        case "markup":
            await turn.emit("tool", {"id": "1", "name": turn.text, "input": turn.text})
            await turn.ask("markup", turn.text, [turn.text])
            raise RuntimeError(turn.text)
        case "fail" if turn.attempt == 1:
            await turn.stream(BEGINNING)
            raise RuntimeError("The model is on fire")
        case "person":
            await turn.escalate("They want to speak to a person about order A-1.")
            return "Someone will be with you."
        case "twice":
            for number in "12":
                note(await turn.ask(number, f"Delete **database** {number}?", ["Yes", "No"]))
        case "always":
            raise RuntimeError("The model is on fire")
        case "uncertain":
            await turn.emit("tool", {"id": "c1", "name": "charge", "state": "started"})
            await turn.step("tool 1 charge c1", provider, input=["a long input"] * 40)
        case "count":
            turn.add_usage(1200, 34)
        case "flood":
            return "word " * 500_000 + "the end"
        case "limited":
            raise RetryLater(600)
        case "tools":
            call = {"id": "1", "name": "search", "input": {"query": "trams"}}
            await turn.emit("tool", call | {"state": "started"})
            await passing("end")
            await turn.emit("tool", {"id": "1", "state": "finished", "output": "line 28"})
    return "Done: " + " + ".join(entry.text for entry in turn.messages)


async def prepare() -> None:
    note("prepare")


async def provider() -> str:
    note("provider")
    await passing("provider")
    if Path("broken.open").exists():
        raise ConnectionError("The provider hung up")
    return "r-1"
