"""An agent for a real server, which does what a message's first word says."""

import asyncio
import contextlib

from turnlane import Reply, Turn


async def scripted(turn: Turn) -> Reply | str:
    match turn.text.partition(" ")[0]:
        case "hang" if turn.attempt == 1:
            await turn.stream("so ")
            await turn.stream("far\u2028🙂")
            await asyncio.Event().wait()
        case "stubborn":
            await turn.stream("never")
            while True:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
        case "brief":
            await turn.stream("nearly")
            await asyncio.sleep(0.5)
        case "ask":
            return "chose " + await turn.ask("go", "Go on?", ["yes", "no way"])
        case "approve":
            return await turn.ask("go", "A secret?", data={"n": "secret"}, audience="operator")
        case "spawn":
            await turn.spawn("errand", turn.text.partition(" ")[2])
        case "join":
            result = await turn.join(await turn.spawn("errand", turn.text.partition(" ")[2]))
            return f"{result.outcome}: {result.text}"
        case "charge":
            result = await turn.step("charge", asyncio.Event().wait, input={"card": "secret-4242"})
            return f"charged {result}"
        case "fail":
            raise RuntimeError("secret cause")
        case "tool":
            await turn.emit("tool", {"name": "secret-tool", "state": "started"})
            return Reply("used a tool", data={"trace": "secret"})
    return f"echo {turn.text}"


def not_async(turn: Turn) -> str:
    return "never"
