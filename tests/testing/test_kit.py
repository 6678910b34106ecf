"""`turnlane.testing`, as a user's tests use it."""

import asyncio
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from tests.adapters.script import SOME_STACKS, Script, Use, build
from turnlane import Invalid
from turnlane.agents.pydantic_ai import adapt
from turnlane.testing import Rig, crash_at_each_commit


async def test_two_days_pass_at_once_through_a_restart_and_a_crash():
    async def agent(turn):
        if turn.messages[-1].source == "timer":
            return f"{rig.now:%d %H:%M}"
        await turn.schedule("daily", "Good morning.", cron="0 9 * * *")
        return await turn.ask("sure", "Sure?", timeout=86_400)

    async with Rig(start=datetime(2030, 1, 1, tzinfo=UTC)) as rig:
        inbox = await rig.open(agent)
        await inbox.send("c", "remind me")
        await rig.settle()
        await rig.restart()
        await rig.crash(down=timedelta(hours=1))
        (asked,) = rig.delivered
        await inbox.answer("c", asked.question.id, "yes")
        await rig.advance(timedelta(days=2))
    assert rig.sent() == ["yes", "01 09:00", "02 09:00"]


async def test_settle_waits_for_jobs_retries_and_deliveries(turnlane_rig):
    async def agent(turn):
        if turn.text == "go":
            await turn.spawn("errand", "work")
        elif turn.text == "work":
            await asyncio.sleep(600)
            assert turn.attempt > 1
        return f"{turn.text}!"

    async def deliver(outgoing):
        assert outgoing.attempt > 2

    turnlane_rig.expected = (AssertionError,)
    await (await turnlane_rig.open(agent, deliver=deliver)).send("c", "go")
    await turnlane_rig.settle()
    assert turnlane_rig.sent() == ["go!", "work!!"]


async def test_settle_names_what_never_ends(turnlane_rig):
    async def hangs(turn):
        await asyncio.Event().wait()

    await (await turnlane_rig.open(hangs, "attended")).send("stuck", "go")
    with pytest.raises(TimeoutError, match="'stuck' is still busy"):
        await turnlane_rig.settle()


async def test_an_agents_exception_ends_the_block_at_once():
    async def agent(turn):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as raised:
        async with Rig() as rig:
            await (await rig.open(agent)).send("c", "hi")
            await asyncio.Event().wait()
    assert "agent" in [entry.name for entry in raised.traceback]


@pytest.mark.parametrize("mark", ["asyncio", "anyio"])
def test_an_agents_exception_fails_a_test_with_the_fixture(tmp_path, mark):
    (tmp_path / "test_mine.py").write_text(
        "import pytest\n"
        "async def agent(turn):\n"
        "    assert turn.text == 'other'\n"
        "@pytest.fixture\n"
        "def anyio_backend():\n"
        "    return 'asyncio'\n"
        f"@pytest.mark.{mark}\n"
        "async def test_it(turnlane_rig):\n"
        "    inbox = await turnlane_rig.open(agent)\n"
        "    await inbox.wait(await inbox.send('c', 'hi'))\n"
    )
    plugins = ["turnlane", "asyncio" if mark == "asyncio" else "anyio"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--disable-plugin-autoload",
        *(f"-p{p}" for p in plugins),
    ]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "assert 'hi' == 'other'" in printed and re.search(
        r"= 1 failed(, \d+ warnings?)? in", printed
    ), printed


@pytest.mark.parametrize("stack", SOME_STACKS)
async def test_an_adapter_talks_to_a_real_server_on_the_virtual_clock(turnlane_rig, stack):
    async def lookup() -> str:
        """Look it up."""
        await asyncio.sleep(0.01)
        return "found"

    script = Script(Use("lookup", "c1"), "Done.")
    try:
        await (await turnlane_rig.open(build(stack, script, lookup))).send("c", "hi")
        await turnlane_rig.settle()
    finally:
        await script.provider.close()
    assert turnlane_rig.sent() == ["Done."]


async def test_time_stands_still_for_a_tool_in_a_thread(turnlane_rig):
    def slow() -> str:
        time.sleep(0.05)
        return "done"

    inbox = await turnlane_rig.open(adapt(Agent(TestModel(), tools=[slow])))
    assert (await inbox.wait(await inbox.send("c", "hi"))).reply == '{"slow":"done"}'
    assert (await inbox.turns("c")).items[0].attempt == 1


def shop(how):
    async def scenario(rig):
        charges = []

        async def agent(turn):
            async def charge():
                if how != "keyed" or turn.key("charge") not in keys:
                    charges.append("charge")
                keys.add(turn.key("charge"))

            await turn.ask("sure", "Sure?", ["yes"])
            if how == "outside":
                await charge()
            else:
                await turn.step("charge", charge, if_uncertain="rerun" if how == "keyed" else None)
            return "Paid."

        keys, inbox = set(), await rig.open(agent)
        message = await inbox.send("c", "buy")
        await rig.settle()
        await inbox.answer(conversation="c", question=rig.delivered[0].question.id, answer="yes")
        assert (await inbox.wait(message)).state != "read"
        return charges

    return scenario


async def test_a_charge_outside_a_step_is_caught_and_its_point_replays():
    first, *_ = findings = await crash_at_each_commit(shop("outside"))
    assert {(each.effect, each.times, each.usually) for each in findings} == {("'charge'", 2, 1)}
    assert await crash_at_each_commit(shop("outside"), at=first.point) == [first]
    assert repr(first) == f"'charge' happened twice with a crash at={first.point!r}"


async def test_a_step_is_never_repeated_and_with_a_key_never_missed():
    assert {each.times for each in await crash_at_each_commit(shop("step"))} == {0}
    assert await crash_at_each_commit(shop("keyed")) == []


async def test_a_year_passes(turnlane_rig):
    await turnlane_rig.advance(timedelta(days=365))
    inbox = await turnlane_rig.open(lambda turn: asyncio.sleep(1, "ok"))
    assert (await inbox.wait(await inbox.send("c", "hi"))).reply == "ok"


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        (lambda turn: asyncio.sleep(0, {}), "not dict"),
        (lambda turn: asyncio.Event().wait(), "ran out of time"),
        (lambda turn: turn.ask("sure", "Sure?", timeout=None), "still unanswered"),
    ],
)
async def test_an_agent_that_never_answers_fails_the_test(agent, named):
    with pytest.raises((Invalid, TimeoutError), match=named):
        async with Rig() as rig:
            inbox = await rig.open(agent, "attended" if "still" in named else "unattended")
            await inbox.wait(await inbox.send("c", "hi"))
