"""What is particular to pydantic-ai."""

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, BinaryImage, ModelRetry, RunContext, ToolReturn
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as Obliging

from tests.adapters.on_pydantic_ai import model
from tests.adapters.script import Refuse, Script, Use, chat, question, settled
from turnlane import Invalid
from turnlane.agents.pydantic_ai import adapt

OUTAGE = Refuse(503, retry_after=0.01)


class City(BaseModel):
    name: str


def test_what_is_not_an_agent_is_refused():
    with pytest.raises(Invalid, match="not str"):
        adapt("openai:gpt-5")


async def test_structured_output_is_the_reply_as_json(serve):
    agent = Agent(Obliging(custom_output_args={"name": "Oslo"}), output_type=City)
    inbox = await serve(adapt(agent))
    assert [await chat(inbox, "Where?") for _ in range(2)] == ['{"name":"Oslo"}'] * 2


async def test_a_model_that_cannot_stream_works_and_gets_the_options(serve):
    def respond(messages, info):
        return ModelResponse([TextPart(str(info.model_settings["seed"]))])

    agent = adapt(Agent(FunctionModel(respond)), options={"model_settings": {"seed": 7}})
    assert await chat(await serve(agent), "hi") == "7"


async def test_a_tool_can_decide_that_it_needs_approval(serve):
    paid = []

    async def pay(ctx: RunContext, amount: int) -> str:
        if amount > 10 and not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)
        return "paid"

    uses = [Use("pay", "p1", {"amount": 5}), Use("pay", "p2", {"amount": 50})]
    inbox = await serve(adapt(Agent(model(Script(uses, OUTAGE, "done")), tools=[pay])))
    message = await inbox.send("c", "pay")
    await inbox.answer("c", (await question(inbox)).id, "approve")
    assert ((await settled(inbox, message)).reply, paid) == ("done", [5, 50])


async def test_a_retry_prompt_and_an_image_from_a_tool_are_replayed(serve):
    runs = []

    def picky() -> str:
        runs.append("picky")
        raise ModelRetry("Try the camera.")

    def camera() -> ToolReturn:
        runs.append("camera")
        return ToolReturn("taken", content=[BinaryImage(b"\xff\x00", media_type="image/png")])

    script = Script(Use("picky", "p1"), Use("camera", "c1"), OUTAGE, "done")
    await chat(await serve(adapt(Agent(model(script), tools=[picky, camera]))), "go")
    assert runs == ["picky", "camera"]
    assert "Try the camera." in script.requests[3].of("result")[0]
    assert script.requests[3].of("image") == [b"\xff\x00"]


async def test_a_call_id_that_the_provider_uses_again_is_a_new_call(serve):
    numbers = iter("12")

    async def draw() -> str:
        return next(numbers)

    script = Script(Use("draw", "call_0"), Use("draw", "call_0"), "done")
    await chat(await serve(adapt(Agent(model(script), tools=[draw]))), "go")
    assert script.requests[2].of("result") == ["1", "2"]
