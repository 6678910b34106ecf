"""What is particular to the OpenAI Agents SDK: handoffs, guardrails and its options."""

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    LocalShellTool,
    RunConfig,
    function_tool,
    input_guardrail,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseErrorEvent
from pydantic import BaseModel

from tests.adapters.on_openai_agents import model
from tests.adapters.script import Refuse, Script, Use, chat, failure, question, settled
from turnlane import Invalid
from turnlane.agents.openai_agents import adapt

OUTAGE = Refuse(503, retry_after=0.01)


async def test_the_agent_after_a_handoff_is_replayed_too(serve):
    refunds = []

    @function_tool
    def refund() -> str:
        refunds.append(1)
        return "refunded"

    script = Script(Use("transfer_to_billing", "t1"), Use("refund", "r1"), OUTAGE, "done", "again")
    billing = Agent("billing", instructions="Bill.", model=model(script), tools=[refund])
    triage = Agent("triage", instructions="Sort.", model=model(script), handoffs=[billing])
    billing.handoffs.append(triage)
    inbox = await serve(adapt(triage))
    assert (await chat(inbox, "refund"), refunds) == ("done", [1])
    await chat(inbox, "thanks")
    assert [r.instructions for r in script.requests] == ["Sort.", *["Bill."] * 3, "Sort."]
    assert script.requests[4].of("result") == script.requests[3].of("result")
    assert (triage.handoffs, billing.tools) == ([billing], [refund])


async def test_a_guardrail_sees_a_folded_message(serve):
    @input_guardrail(run_in_parallel=False)
    async def polite(context, agent, items):
        return GuardrailFunctionOutput(None, tripwire_triggered="rude" in str(items))

    @function_tool
    async def wait() -> str:
        await inbox.send("c", "rude")
        return "waited"

    script = Script(Use("wait", "w1"), "done")
    agent = Agent("tested", model=model(script), tools=[wait], input_guardrails=[polite])
    inbox = await serve(adapt(agent))
    assert "tripwire" in await failure(inbox, "go")
    assert len(script.requests) == 1


async def test_max_turns_still_ends_a_loop(serve):
    @function_tool
    async def spin() -> str:
        return "again"

    script = Script(lambda request: Use("spin", f"s{len(request.lines)}"))
    agent = adapt(Agent("tested", model=model(script), tools=[spin]), options={"max_turns": 3})
    assert "Max turns" in await failure(await serve(agent), "go")
    assert len(script.requests) == 3


async def test_structured_output_from_the_run_configs_model_is_the_reply(serve):
    class City(BaseModel):
        name: str

    config = RunConfig(model=ScriptedModel([[assistant_message('{"name": "Oslo"}')]]))
    unused = model(Script("unused"))
    agent = adapt(Agent("tested", model=unused, output_type=City), options={"run_config": config})
    assert await chat(await serve(agent), "Where?") == '{"name":"Oslo"}'


async def test_a_tools_result_as_the_answer_is_remembered(serve):
    @function_tool
    async def forecast() -> str:
        return "Rain."

    script = Script(Use("forecast", "f1"), "Sorry.")
    agent = Agent(
        "t", model=model(script), tools=[forecast], tool_use_behavior="stop_on_first_tool"
    )
    inbox = await serve(adapt(agent))
    assert await chat(inbox, "Weather?") == "Rain."
    await chat(inbox, "Oh.")
    assert script.requests[1].of("assistant") == ["Rain."]


async def test_an_approval_inside_an_agent_that_is_a_tool_is_a_question(serve):
    refunds = []

    @function_tool(needs_approval=True)
    async def refund() -> str:
        refunds.append(1)
        return "refunded"

    moves = [[function_call("refund", "{}", call_id="r1")], [assistant_message("It is refunded.")]]
    billing = Agent("billing", model=ScriptedModel(moves), tools=[refund])
    script = Script(Use("billing", "b1", {"input": "refund"}), "done")
    agent = Agent("tested", model=model(script), tools=[billing.as_tool("billing", "Bills.")])
    inbox = await serve(adapt(agent))
    message = await inbox.send("c", "refund")
    await inbox.answer("c", (await question(inbox)).id, "approve")
    await settled(inbox, message)
    assert (script.requests[1].of("result"), refunds) == (["It is refunded."], [1])


async def test_the_run_configs_model_serves_an_agent_that_is_a_tool(serve):
    ask = function_call("expert", '{"input": "?"}', call_id="e1")
    shared = ScriptedModel([[ask], [assistant_message("42")], [assistant_message("It is 42.")]])
    expert = Agent("expert", model=ScriptedModel()).as_tool("expert", "Knows.")
    agent = adapt(Agent("tested", tools=[expert]), options={"run_config": RunConfig(model=shared)})
    assert await chat(await serve(agent), "?") == "It is 42."


async def test_a_spent_quota_inside_a_stream_is_named(serve):
    error = ResponseErrorEvent(
        type="error", code="insufficient_quota", message="", sequence_number=0
    )
    agent = Agent("tested", model=ScriptedModel([ModelStep.stream([error])]))
    assert "credit is spent" in await failure(await serve(adapt(agent)), "hi")


async def test_a_second_owner_of_the_history_is_refused(serve):
    agent = adapt(Agent("tested", model=model(Script("no"))), options={"conversation_id": "x"})
    assert "conversation_id" in await failure(await serve(agent), "hi")


def test_a_tool_that_cannot_be_a_step_is_refused():
    with pytest.raises(Invalid, match="LocalShellTool"):
        adapt(Agent("tested", tools=[LocalShellTool(executor=lambda request: "")]))
