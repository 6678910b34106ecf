import os
from pathlib import Path

import pytest
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.adapters.script import lane, question, settled, until
from turnlane import Inbox


@pytest.fixture
async def coding(example):
    """The model gives `commands` one by one, and then repeats the last thing that it read."""
    coding = example("coding_agent")
    coding.commands = []

    def respond(messages, info):
        move = {"say": messages[-1].parts[-1].content.rpartition("\n\n")[2]}
        if coding.commands:
            move = {"say": "Working.", "command": coding.commands.pop(0)}
        return ModelResponse([ToolCallPart(info.output_tools[0].name, move)])

    coding.coder.model = FunctionModel(respond)
    async with Inbox("coding.db", coding.agent, policy="attended") as coding.inbox:
        yield coding


async def answer(inbox, choice):
    await inbox.answer("c", (await question(inbox)).id, choice)


async def test_it_reads_each_commands_results_in_the_next_round(coding):
    coding.commands += ["echo one >> notes", "cat notes; exit 3"]
    await coding.inbox.send("c", "take notes")
    await answer(coding.inbox, "yes")
    await answer(coding.inbox, "yes")

    async def idle():
        return (await lane(coding.inbox)).state == "idle"

    await until(idle)
    items = (await coding.inbox.transcript("c")).items
    assert [item.kind for item in items] == ["message", *["reply", "feedback"] * 2, "reply"]
    assert items[-1].text == "feedback: $ cat notes; exit 3\none\n[exit code 3]"


async def test_a_command_that_is_refused_is_not_run(coding):
    coding.commands.append("touch made")
    message = await coding.inbox.send("c", "make it")
    await answer(coding.inbox, "no")
    assert (await settled(coding.inbox, message)).reply == "I did not run: touch made"
    assert not Path("made").exists()


async def test_stop_ends_the_command_and_leaves_its_outcome_to_a_person(coding):
    command = "echo $$ > next; mv next pid; exec sleep 100"
    coding.commands.append(command)
    await coding.inbox.send("c", "wait")
    await answer(coding.inbox, "yes")

    async def started():
        return Path("pid").exists()

    await until(started)
    stopped = (await coding.inbox.stop("c")).lanes["main"]
    assert (stopped.state, [step.input for step in stopped.uncertain]) == ("blocked", [command])
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
