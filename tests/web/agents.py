"""An agent that does what a message's first word says. It waits for files, which a test makes."""

import asyncio
from pathlib import Path

from turnlane import Reply, Turn


async def gate(name: str) -> None:
    while not Path(name).exists():
        await asyncio.sleep(0.02)


async def agent(turn: Turn) -> Reply | str | None:
    history = [item.text for item in await turn.history() if item.kind == "message"]
    match turn.text.split()[:1]:
        case ["slow"]:
            await turn.stream("So far, ")
            await gate(turn.conversation)
            await turn.fold()
            return f"So far, {' and '.join(message.text for message in turn.messages)}."
        case ["refund"]:
            await turn.stream("Checking. ")
            data = {"tool": "refund", "arguments": {"order": 1}, "call_id": "call-1"}
            answer = await turn.ask("ok", "Refund it?", ["approve", "deny"], data=data)
            return f"Checking. You said {answer}."
        case ["name"]:
            return f"Hello, {await turn.ask('name', 'Your name?')}."
        case ["tool"]:
            call = {"id": "call-1", "name": "search"}
            await turn.emit("tool", call | {"state": "started", "input": {"for": "tea"}})
            await turn.emit("tool", call | {"state": "finished", "output": "found"})
            await turn.notify("Nearly there.")
            return "Found it."
        case ["flaky"] if turn.attempt == 1:
            await turn.stream("Wrong start")
            await gate(turn.conversation)
            raise RuntimeError("once")
        case ["fail"]:
            raise RuntimeError("secret cause")
        case ["file"]:
            data = await turn.messages[0].attachments[0].read()
            return Reply(data.decode(), attachments=[{"media_type": "text/plain", "data": data}])
    return f"{turn.id} read {'+'.join(m.text for m in turn.messages)} after {'+'.join(history)}"
