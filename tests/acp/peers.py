"""The scripted agent's journal, an editor on the SDK, and a server's agent for that editor."""

import asyncio
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from turnlane import Reply, Turn

DEADLINE_S = 60
HERE = Path(__file__).parent


async def eventually(check: Callable[[], Any]) -> Any:
    """The first true value of a function, which may be async."""
    async with asyncio.timeout(DEADLINE_S):
        while True:
            value = check()
            if value := (await value if isinstance(value, Awaitable) else value):
                return value
            await asyncio.sleep(0.02)


async def lane_once(inbox: Any, conversation: str, holds: Callable[[Any], Any]) -> Any:
    """The main lane, once something holds of it."""

    async def check() -> Any:
        lane = (await inbox.status(conversation)).lanes["main"]
        return holds(lane) and lane

    return await eventually(check)


async def say(inbox, text, conversation="c", **options):
    return await inbox.wait(await inbox.send(conversation, text, **options), DEADLINE_S)


async def working(inbox, text="wait", conversation="c"):
    message = await inbox.send(conversation, text)
    await lane_once(inbox, conversation, lambda lane: lane.turn and lane.turn.partial == "Working.")
    return message


async def notices(inbox, conversation="c"):
    items = (await inbox.transcript(conversation)).items
    return [item.text for item in items if item.kind == "notice"]


class Scripted:
    """Commands that start scripted.py, and what it has been sent."""

    def __init__(self, folder: Path) -> None:
        self._journal = folder / "journal.jsonl"
        self._journal.touch()

    def command(self, *flags: str) -> str:
        return shlex.join([sys.executable, str(HERE / "scripted.py"), str(self._journal), *flags])

    @property
    def messages(self) -> list[dict]:
        return [json.loads(line) for line in self._journal.read_text().split("\n")[:-1]]

    def got(self, method: str) -> list[dict]:
        return [each["params"] for each in self.messages if each.get("method") == method]

    @property
    def prompts(self) -> list[str]:
        blocks = (params["prompt"] for params in self.got("session/prompt"))
        return ["\n".join(block.get("text", "") for block in each) for each in blocks]

    @property
    def sessions(self) -> list[str]:
        """The session of each prompt."""
        return [params["sessionId"] for params in self.got("session/prompt")]


class Editor:
    """An ACP client. `requests` gets each permission request, with a future for its outcome."""

    def __init__(self) -> None:
        self.updates: dict[str, list[Any]] = defaultdict(list)
        self.requests: asyncio.Queue = asyncio.Queue()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        self.updates[session_id].append(update)

    async def request_permission(self, tool_call: Any, options: Any, **_: Any) -> Any:
        outcome: asyncio.Future = asyncio.Future()
        self.requests.put_nowait((tool_call, options, outcome))
        return {"outcome": await outcome}

    async def new(self) -> str:
        return (await self.agent.new_session(cwd=str(HERE))).session_id

    def prompt(self, session: str, *blocks: str | dict) -> asyncio.Task[str]:
        """A task that gives the stop reason."""

        async def stop_reason() -> str:
            prompt = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
            return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason

        return asyncio.create_task(stop_reason())

    def text(self, session: str, kind: str = "agent_message_chunk") -> str:
        chunks = (each.content for each in self.updates[session] if each.session_update == kind)
        return "".join(chunk.text for chunk in chunks if chunk.type == "text")

    def remarks(self, session: str) -> str:
        return self.text(session, "agent_thought_chunk")


@asynccontextmanager
async def open_editor(url: str) -> AsyncIterator[Editor]:
    """An editor that has started a real `turnlane acp`."""
    import acp  # a server that imports this module for its agent has no use for it

    editor = Editor()
    command = [sys.executable, "-m", "turnlane", "acp", "--url", url]
    options = {"transport_kwargs": {"stderr": None}}
    async with acp.spawn_agent_process(editor, *command, **options) as (agent, process):
        editor.agent, editor.process = agent, process
        editor.hello = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        yield editor


gates: dict[str, asyncio.Event] = defaultdict(asyncio.Event)


async def agent(turn: Turn) -> str | Reply:
    """Does what its text says. A message to `gate` lets the conversation that it names go on."""
    if turn.conversation == "gate":
        gates[turn.text].set()
        return "Open."
    gate = gates[turn.conversation].wait
    match turn.text:
        case "wait":
            await turn.stream("Working.")
            await gate()
            return "Working. Done."
        case "fold":
            while not await turn.fold():
                await asyncio.sleep(0.02)
            await gate()
            return "Folded."
        case "hand over":
            return Reply("Handing over.", feedback="results")
        case "results":
            await turn.stream("Delivering.")
            await turn.step("deliver", gate)
            return "Delivered."
        case "choose":
            return f"You chose {await turn.ask('deploy', 'Deploy?', ['No', 'Yes'])}."
        case "delegate":
            return (await turn.join(await turn.spawn("job", "choose"))).text
        case "approve":
            return await turn.ask("refund", "Refund?", ["No", "Yes"], audience="operator")
        case "name":
            return f"Hello, {await turn.ask('name', 'Your name?')}."
        case "tool":
            call = {"id": "1", "name": "search", "input": {"for": "x"}}
            await turn.emit("tool", call | {"state": "started"})
            await turn.emit("tool", call | {"state": "finished", "output": "found"})
            await turn.stream("A draft.")
            return Reply("Final.", attachments=[{"media_type": "image/png", "data": b"png"}])
        case "fail":
            raise RuntimeError("no key")
    await turn.stream("re: ")
    return f"re: {turn.text}"
