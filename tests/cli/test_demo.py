"""The demo agent shows each thing that it offers."""

import asyncio

import pytest

from turnlane.agents.demo import agent

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
async def inbox(rig):
    return await rig.open(agent, "attended")


async def lane_soon(inbox):
    await asyncio.sleep(1)
    return (await inbox.status("c")).lanes["main"]


async def test_it_says_that_it_is_a_demo_and_folds_between_stages(inbox):
    first = await inbox.send("c", "hello")
    assert "demo" in (await lane_soon(inbox)).turn.partial
    second = await inbox.send("c", "and more", mode="fold")
    first, second = await inbox.wait(first), await inbox.wait(second)
    assert first.turn == second.turn
    assert "You said: hello\n\nYou said: and more" in first.reply


async def test_ask_waits_for_an_answer(inbox):
    message = await inbox.send("c", "Ask")
    await inbox.answer("c", (await lane_soon(inbox)).questions[0].id, "no")
    assert "You answered **no**" in (await inbox.wait(message)).reply


async def test_a_stopped_charge_is_uncertain(inbox):
    message = await inbox.send("c", "charge")
    await lane_soon(inbox)
    (step,) = (await inbox.stop("c")).lanes["main"].uncertain
    await inbox.resolve("c", step.id, "done")
    await inbox.resume("c")
    assert "charged, once" in (await inbox.wait(message)).reply


async def test_rounds_go_on_by_themselves_and_end(inbox):
    await inbox.send("c", "rounds")
    await asyncio.sleep(60)
    items = (await inbox.transcript("c")).items
    assert [item.kind for item in items] == ["message", *["reply", "feedback"] * 2, "reply"]


async def test_fail_works_when_it_is_resumed(inbox):
    message = await inbox.send("c", "fail")
    assert (await inbox.wait(message)).state == "unanswered"
    await inbox.resume("c")
    assert "attempt 2" in (await inbox.wait(message)).reply


@pytest.mark.parametrize(
    ("word", "heard"), [("remind", "timer said: The tea"), ("job", "job said: I")]
)
async def test_a_timer_and_a_job_come_back_by_themselves(inbox, word, heard):
    await inbox.send("c", word)
    await asyncio.sleep(60)
    items = (await inbox.transcript("c")).items
    assert [item.kind for item in items] == ["message", "reply", "event", "reply"]
    assert heard in items[-1].text
