"""One way to script a model and to see what it was sent, whatever the framework."""

import asyncio
import importlib
import inspect
import json
import math
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

#: Each framework, through its real client for each wire format that it has one for.
STACKS = [
    *("pydantic_ai:chat", "langgraph:responses", "openai_agents:chat", "pydantic_ai:messages"),
    *("langgraph:chat", "openai_agents:responses", "pydantic_ai:responses", "langgraph:messages"),
]
#: Every framework and every wire format once, for what is slow or does not depend on the pair.
SOME_STACKS = ["pydantic_ai:messages", "langgraph:responses", "openai_agents:chat"]
INSTRUCTIONS = "Be brief."
DEADLINE_S = 60


@dataclass
class Use:
    """The model calls a tool. Arguments that are a string are sent as they are."""

    name: str
    id: str
    arguments: dict[str, Any] | str = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Think:
    text: str


@dataclass
class End:
    """`cut`, `refused`, `filtered`, `early` (a clean end with no last event) or `hang up`."""

    how: str


@dataclass
class Refuse:
    """An HTTP error, or one in the stream if that has begun or it is to come `inside`."""

    status: int
    message: str = "no"
    retry_after: float | str | None = None
    code: str | None = None
    inside: bool | str = False


@dataclass
class Request:
    """`lines` are (role, text) pairs: user, assistant, call (a tool's name), result, or image."""

    lines: list[tuple[str, Any]]
    tools: dict[str, dict[str, Any]]
    instructions: str | None

    def of(self, role: str) -> list[Any]:
        return [text for who, text in self.lines if who == role]


class Gate:
    """Holds a model or a tool still until the test opens it."""

    def __init__(self) -> None:
        self._reached, self._open = asyncio.Event(), asyncio.Event()

    async def __call__(self) -> None:
        self._reached.set()
        await self._open.wait()

    async def reached(self) -> None:
        await asyncio.wait_for(self._reached.wait(), DEADLINE_S)

    def open(self) -> None:
        self._open.set()


class Script:
    """Each response is a list of parts, or one: text, a class above, or a function to await.

    A response may also be a function of the request. The last one is given again and again.
    """

    def __init__(self, *responses: Any, context_tokens: float = math.inf) -> None:
        self.responses, self.context_tokens = responses, context_tokens
        self.requests: list[Request] = []

    @cached_property
    def provider(self) -> Any:
        """A server that plays this script. It is closed when the test ends."""
        return importlib.import_module("tests.adapters.provider.server").Provider(self)

    async def play(self, request: Request) -> AsyncIterator[Any]:
        self.requests.append(request)
        response = self.responses[min(len(self.requests), len(self.responses)) - 1]
        if inspect.isfunction(response):
            response = response(request)
        for part in response if isinstance(response, list) else [response]:
            if callable(part):
                await part()
            else:
                yield part


def build(stack: str, script: Script, *tools: Callable[..., Any], **options: Any) -> Any:
    """The framework's own agent on that script, adapted.

    `approve` names the tools that need approval. With `deps`, there is a tool `whoami` that
    returns them. Other options are `adapt`'s.
    """
    framework, _, wire = stack.partition(":")
    module = importlib.import_module(f"tests.adapters.on_{framework}")
    return module.build(module.client(wire, script.provider.url), list(tools), **options)


def openai_error(refusal: Refuse) -> Exception:
    """What the openai package raises for that refusal."""
    import httpx2
    import openai

    headers = {"retry-after": str(refusal.retry_after)} if refusal.retry_after else {}
    request = httpx2.Request("POST", "http://127.0.0.1/v1")
    response = httpx2.Response(refusal.status, headers=headers, request=request)
    return openai.APIStatusError(refusal.message, response=response, body=None)


async def until(read: Callable[[], Any]) -> Any:
    """The first true value that the async `read` gives."""
    async with asyncio.timeout(DEADLINE_S):
        while not (value := await read()):
            await asyncio.sleep(0.01)
    return value


async def lane(inbox: Any, name: str = "main") -> Any:
    return (await inbox.status("c")).lanes[name]


async def streamed(inbox: Any, text: str) -> None:
    """Wait until the running turn has shown that."""

    async def shown() -> bool:
        turn = (await lane(inbox)).turn
        return bool(turn and text in (turn.partial or ""))

    await until(shown)


async def settled(inbox: Any, message: Any) -> Any:
    """The message once it is answered. If it is not, the failure shows why."""
    message = await inbox.wait(message, DEADLINE_S)
    assert message.state == "answered", (await lane(inbox, message.lane)).turn
    return message


async def chat(inbox: Any, text: str | None, **options: Any) -> str | None:
    return (await settled(inbox, await inbox.send("c", text, **options))).reply


async def notices(inbox: Any) -> list[str]:
    items = (await inbox.transcript("c", limit=1000)).items
    return [item.text for item in items if item.kind == "notice"]


async def failure(inbox: Any, text: str) -> str:
    """The error of the turn that `text` starts."""
    message = await inbox.wait(await inbox.send("c", text), DEADLINE_S)
    assert message.state == "unanswered"
    return (await lane(inbox)).turn.error


async def question(inbox: Any) -> Any:
    async def questions() -> Any:
        now = await lane(inbox)
        assert now.state in ("waiting", "running", "asking"), now
        return now.questions

    return (await until(questions))[0]
