"""A coding agent that runs a command each round and reads its results in the next.

You approve each command, which then runs in the server's folder with the server's rights. A
message that you send meanwhile joins the next round, and Stop ends the rounds.

    pip install ".[pydantic-ai]"
    export OPENAI_API_KEY=...
    turnlane serve --agent examples.coding_agent:agent
"""

import asyncio
import contextlib
import os
import signal
import tempfile

from pydantic import BaseModel
from pydantic_ai import Agent

from turnlane import Reply, Turn

OUTPUT_BYTES = 8000
COMMAND_SECONDS = 120


class Move(BaseModel):
    say: str
    command: str | None = None


coder = Agent(
    "openai:gpt-5-mini",
    output_type=Move,
    instructions="Work in a shell, one command a round. Give no command when you are done.",
    defer_model_check=True,
)


async def agent(turn: Turn) -> Reply:
    async def think() -> dict:
        log = [*await turn.history(), *turn.messages]
        result = await coder.run("\n\n".join(f"{line.kind}: {line.text}" for line in log))
        return result.output.model_dump()

    # Thinking twice is harmless, and a stored move means the same command after a crash.
    move = Move(**await turn.step("think", think, if_uncertain="rerun"))
    if move.command is None:
        return Reply(move.say)
    if await turn.ask("run", f"Run this?\n{move.command}", ["yes", "no"]) == "no":
        return Reply(f"I did not run: {move.command}")
    # A command that was cut may have half happened, so a person says what became of it.
    output = await turn.step(
        "run", lambda: shell(move.command), input=move.command, if_uncertain="block"
    )
    return Reply(move.say, feedback=f"$ {move.command}\n{output}")


async def shell(command: str) -> str:
    """The end of a command's output, and its exit code. Stop or a timeout kills it."""
    with tempfile.TemporaryFile() as output:
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), COMMAND_SECONDS)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
            code = await process.wait()
        output.seek(max(0, output.tell() - OUTPUT_BYTES))
        return f"{output.read().decode(errors='replace')}[exit code {code}]"
