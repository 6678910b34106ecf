"""What every adapter does while it waits: approvals, timers and jobs, across a deploy."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.adapters.script import (
    SOME_STACKS,
    Gate,
    Script,
    Use,
    build,
    chat,
    lane,
    question,
    settled,
    until,
)
from turnlane import Invalid
from turnlane.tools import Jobs, Timers

THREE_DAYS = timedelta(days=3)


async def in_state(inbox, state):
    async def look():
        return (await lane(inbox)).state == state

    await until(look)


async def test_an_operators_approval_of_days_outlasts_a_deploy(stack, serve):
    made = []

    async def refund(order: str) -> str:
        made.append(order)
        return "refunded"

    script = Script([Use("refund", f"r{n}", {"order": "A-1"}) for n in (1, 2)], "done")
    options = {"approval_audience": "operator", "approval_timeout": THREE_DAYS.total_seconds()}
    agent = build(stack, script, refund, approve=["refund"], **options)
    message = await (inbox := await serve(agent)).send("c", "refund")
    for call_id, answer in (("r1", "approve"), ("r2", "deny")):
        asked = await question(inbox)
        assert asked.data == {"tool": "refund", "arguments": {"order": "A-1"}, "call_id": call_id}
        assert asked.audience == "operator"
        assert abs(asked.due - datetime.now(UTC) - THREE_DAYS) < timedelta(minutes=2)
        inbox = await serve(agent)
        assert (await lane(inbox)).questions == [asked]
        await inbox.answer("c", asked.id, answer)
    assert ((await settled(inbox, message)).reply, made) == ("done", ["A-1"])
    assert len(script.requests) == 2
    assert "an operator denied it" in "".join(script.requests[1].of("result"))


async def test_an_approval_of_large_arguments_is_still_asked(stack, serve):
    async def write(text: str) -> str:
        return "written"

    script = Script(Use("write", "w1", {"text": "x" * 100_000}), "done")
    await (inbox := await serve(build(stack, script, write, approve=["write"]))).send("c", "go")
    assert (await question(inbox)).data["arguments"].startswith('{"text"')


async def test_a_tool_that_is_safe_to_run_again_may_ask_across_a_deploy(stack, serve):
    turns = []

    async def confirm() -> str:
        return await turns[-1].ask("sure", "Sure?")

    script = Script(Use("confirm", "c1"), lambda request: request.of("result")[0])
    agent = build(stack, script, confirm, rerun=["confirm"], deps=turns.append)
    message = await (inbox := await serve(agent)).send("c", "go")
    asked = await question(inbox)
    inbox = await serve(agent)
    await inbox.answer("c", asked.id, "quite")
    assert (await settled(inbox, message)).reply == "quite"


async def test_a_model_awaits_its_job_across_a_deploy(stack, serve):
    gate, job_script = Gate(), Script(lambda request: [gate, "Gold."])
    script = Script(
        Use("start_job", "j1", {"name": "dig", "task": "Dig."}),
        lambda request: Use("await_job", "j2", {"job": request.of("result")[0].split()[2]}),
        lambda request: request.of("result")[-1],
    )
    agent = build(stack, script)
    options = {"tools": [Jobs("digger")], "agents": {"digger": build(stack, job_script)}}
    message = await (inbox := await serve(agent, recovery="retry", **options)).send("c", "go")
    await asyncio.gather(gate.reached(), in_state(inbox, "joining"))
    inbox = await serve(agent, recovery="retry", **options)
    gate.open()
    assert (await settled(inbox, message)).reply == "Outcome: completed.\nGold."
    assert job_script.requests[0].of("user") == [
        "[Task from the conversation that started this job. Your reply is its result.]\n> Dig."
    ]


async def test_a_model_sets_a_timer_and_is_told_which_has_fired(stack, serve):
    timer = {"name": "tea", "text": "Say that it is ready.", "after_seconds": 0.01}
    script = Script(Use("set_timer", "t1", timer), "Set.", "It is ready.")
    inbox = await serve(build(stack, script), tools=[Timers()], when_busy="queue")
    await chat(inbox, "remind me")

    async def told():
        lines = [text for request in script.requests for text in request.of("user")]
        return next((text for text in lines if "Say that" in text), None)

    assert (await until(told)).startswith('[Event from source "timer", timer "tea", due "20')
    assert script.requests[0].tools["set_timer"]["required"] == ["name", "text"]


@pytest.mark.parametrize("stack", SOME_STACKS)
@pytest.mark.parametrize(
    "wrong",
    [
        {"rerun": "search"},
        {"approval_audience": "staff"},
        {"approval_timeout": "1d"},
        {"summarise": "yes"},
    ],
)
async def test_a_wrong_keyword_is_refused_by_name(stack, providers, wrong):
    with pytest.raises(Invalid, match=next(iter(wrong))):
        build(stack, Script("ok"), **wrong)
