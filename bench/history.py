"""What a long conversation costs an adapter, and how much of its requests a provider can cache."""

import statistics
import time
from collections.abc import AsyncIterator
from itertools import count, pairwise
from os.path import commonprefix
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, FunctionModel

from bench.systems.turnlane import POLICY
from bench.work import Figures, require
from turnlane import Inbox, Reply, Turn
from turnlane.agents.pydantic_ai import adapt

BYTES_PER_TOKEN = 4
WORDS = "Some sixty words of an ordinary message, or of its answer. " * 6
SHORT_CHATS, TIMED_TURNS = 5, 20


class Chat:
    """An agent that looks something up in every `nth` turn. `requests` are what it was sent."""

    def __init__(self, nth: int, result_bytes: int, **options: Any) -> None:
        async def look_up() -> str:
            return "x" * result_bytes

        self.requests: list[str] = []
        self._nth, self._turns, self._numbers = nth, count(), count()
        model = FunctionModel(stream_function=self._respond)
        self.agent = adapt(Agent(model, tools=[look_up]), **options)

    async def say(self, inbox: Inbox, conversation: str) -> None:
        message = await inbox.send(conversation, f"{next(self._numbers)} {WORDS}")
        require((await inbox.wait(message)).reply == WORDS, "a message got no answer")

    async def _respond(self, messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[Any]:
        parts = [part for message in messages for part in message.parts]
        self.requests.append("\n".join(str(getattr(p, "content", p.part_kind)) for p in parts))
        is_first = info.function_tools and not isinstance(parts[-1], ToolReturnPart)
        if is_first and next(self._turns) % self._nth == 0:
            yield {0: DeltaToolCall("look_up", "{}")}
        else:
            yield WORDS


async def length(db: str, quick: bool) -> Figures:
    """CPU for a turn after 30 turns and after 10,000, both of which overflow the context."""
    chat = Chat(1, 5000, context_tokens=4000)
    short = [f"short-{number}" for number in range(SHORT_CHATS)]
    async with Inbox(db, chat.agent, policy=POLICY) as inbox:
        await chat.say(inbox, "first")
        data = (await inbox.transcript("first")).items[-1].data

    async def copy(turn: Turn) -> Reply:
        return Reply(WORDS, data=data)

    async with Inbox(db, copy, policy=POLICY) as inbox:
        for conversation in short * 29 + ["long"] * (100 if quick else 9999):
            await chat.say(inbox, conversation)
    taken: dict[str, list[tuple[float, int]]] = {"short": [], "long": []}
    async with Inbox(db, chat.agent, policy=POLICY) as inbox:
        for conversation in [*short, "long"]:
            await chat.say(inbox, conversation)
        for conversation in short * (1 if quick else TIMED_TURNS):
            for name, id in (("short", conversation), ("long", "long")):
                began = time.process_time()
                await chat.say(inbox, id)
                taken[name].append((1000 * (time.process_time() - began), len(chat.requests[-1])))
    return {
        f"{name}_{unit}": statistics.mean(values)
        for name, samples in taken.items()
        for unit, values in zip(("cpu_ms", "bytes"), zip(*samples, strict=True), strict=True)
    }


async def prefix(db: str, quick: bool, summarise: bool) -> Figures:
    """A chat whose words alone come to ten times the context."""
    tokens = 2000 if quick else 16_000
    chat = Chat(3, 2000, context_tokens=tokens, summarise=summarise)
    async with Inbox(db, chat.agent, policy=POLICY) as inbox:
        for _ in range(10 * tokens * BYTES_PER_TOKEN // (2 * len(WORDS))):
            await chat.say(inbox, "long")
    sent = sum(map(len, chat.requests))
    cached = sum(len(commonprefix(pair)) for pair in pairwise(chat.requests))  # noqa: RUF071
    return {
        "cached": cached / sent,
        "filled": sent / len(chat.requests) / (tokens * BYTES_PER_TOKEN),
    }
