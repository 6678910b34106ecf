"""A real kill before, inside and after a step, counting its effects."""

import asyncio

import pytest

from tests.support.program import die, note
from tests.support.story import lane, states
from turnlane import Uncertain


async def dies(turn):
    moment, if_uncertain = turn.text.split()

    async def charge():
        note("charged")
        if moment == "inside":
            die()
        return "first"

    if moment == "before":
        die()
    await turn.step("charge", charge, if_uncertain=if_uncertain)
    die()


@pytest.mark.parametrize(
    ("moment", "if_uncertain", "effects", "reply"),
    [
        ("before", "rerun", 1, "second"),
        ("before", "raise", 1, "second"),
        ("before", "block", 1, "second"),
        ("inside", "rerun", 2, "second"),
        ("inside", "raise", 1, "not sure"),
        ("inside", "block", 1, None),
        ("after", "rerun", 1, "first"),
        ("after", "raise", 1, "first"),
        ("after", "block", 1, "first"),
    ],
)
async def test_only_a_rerun_step_killed_inside_runs_twice(
    rig, moment, if_uncertain, effects, reply
):
    charged = []

    async def charge():
        charged.append("charged")
        return "second"

    async def survives(turn):
        try:
            return await turn.step("charge", charge, if_uncertain=if_uncertain)
        except Uncertain:
            return "not sure"

    program = await rig.spawn(dies, {"window": 0.2})
    await program.call("send", "c", f"{moment} {if_uncertain}", id="m")
    await program.ended()
    await rig.kill(program)

    inbox = await rig.open(survives)
    await asyncio.sleep(30)
    assert len(program.notes + charged) == effects
    assert (await inbox.message("c", "m")).reply == reply
    assert (await lane(inbox)).state == ("idle" if reply else "blocked")


async def waits_in_a_step(turn):
    async def charge():
        note("charged")
        await asyncio.Event().wait()

    await turn.step("charge", charge)


async def test_a_kill_inside_a_step_blocks_an_attended_lane_and_holds_the_follow_up(rig, agent):
    program = await rig.spawn(waits_in_a_step, "attended")
    await program.call("send", "c", "pay", id="pay")
    await program.noted("charged")
    await program.call("send", "c", "follow-up", id="follow-up")
    await rig.kill(program)

    inbox = await rig.open(agent, "attended")
    await asyncio.sleep(30)
    assert ((await lane(inbox)).state, agent.read) == ("blocked", [])
    assert await states(inbox, "pay", "follow-up") == ["unanswered", "held"]
