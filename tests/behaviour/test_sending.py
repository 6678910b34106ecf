"""Sending: acknowledgements, repeats and capacity."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import about, code, codes, held, items, lane, now, queue, say, states
from turnlane import Policy

FILE = {"media_type": "text/plain", "name": "notes.txt", "data": b"\x00\xffbytes"}


async def test_a_message_is_stored_as_sent_and_answered(rig):
    inbox = await rig.open(echo)
    sent = await inbox.send("c", "hi", id="m", sender="Ines", meta={"a": [1, None]})
    assert (sent.id, sent.conversation, sent.lane, sent.kind) == ("m", "c", "main", "message")
    assert (sent.sender, sent.meta, sent.mode) == ("Ines", {"a": [1, None]}, "fold")
    assert (sent.state, sent.duplicate, sent.turn, sent.reply) == ("queued", False, None, None)
    assert sent.created.utcoffset() == timedelta(0)

    done = await inbox.wait(sent)
    assert (done.state, done.reply) == ("answered", "re: hi")
    assert (done.waiting_for, done.due, done.turn) == (None, None, (await lane(inbox)).turn.id)
    assert await items(inbox) == [("message", "hi"), ("reply", "re: hi")]


async def test_a_send_is_acknowledged_only_after_its_commit(rig):
    inbox = await rig.open()
    gate = rig.faults.stall_commit()
    sending = asyncio.ensure_future(inbox.send("c", "hi"))
    await gate.reached.wait()
    await asyncio.sleep(0.01)
    assert not sending.done()
    gate.opened.set()
    assert (await sending).state == "queued"


async def test_sends_without_an_id_are_different_messages(rig):
    inbox = await rig.open()
    sent = await asyncio.gather(*(inbox.send("c", "same") for _ in range(20)))
    assert len({message.id for message in sent}) == (await lane(inbox)).queued == 20


async def test_a_repeat_returns_the_message_as_it_now_is_and_changes_nothing(rig):
    inbox = await rig.open(echo)
    await inbox.wait(await inbox.send("c", "hi", id="m", attachments=[FILE]))
    await rig.clock.settle()
    before = await inbox.status("c")
    again = await inbox.send("c", "hi", id="m", attachments=[FILE], lane="other", mode="now")
    assert (again.duplicate, again.state, again.reply) == (True, "answered", "re: hi")
    assert await inbox.status("c") == before


async def test_repeats_that_race_are_one_message(rig):
    inbox = await rig.open()
    sent = await asyncio.gather(*(inbox.send("c", "hi", id="m") for _ in range(8)))
    assert sorted(message.duplicate for message in sent) == [False] + [True] * 7
    assert await queue(inbox) == [("hi", "queued")]


async def test_a_repeat_is_judged_by_the_first_content_after_an_edit_or_a_withdrawal(rig):
    inbox = await rig.open()
    await inbox.send("c", "first", id="m")
    await inbox.edit("c", "m", text="second")
    assert (await inbox.send("c", "first", id="m")).text == "second"
    assert await code(inbox.send("c", "second", id="m")) == "id_conflict"
    await inbox.withdraw("c", "m")
    assert (await inbox.send("c", "first", id="m")).state == "withdrawn"
    assert await queue(inbox) == []


async def test_an_id_with_other_text_or_other_attachments_is_a_conflict(rig):
    inbox = await rig.open()
    await inbox.send("c", "hi", id="m", attachments=[FILE])
    refused = await codes(
        inbox.send("c", "ho", id="m", attachments=[FILE]),
        inbox.send("c", "hi", id="m"),
        inbox.send("c", "hi", id="m", attachments=[FILE | {"data": b"other"}]),
        inbox.send("c", "hi", id="m", attachments=[FILE, FILE]),
    )
    assert refused == ["id_conflict"] * 4
    assert not (await inbox.send("another", "ho", id="m")).duplicate


async def test_capacity_counts_one_lanes_queued_and_held_messages(rig, agent):
    inbox = await rig.open(agent, Policy("attended", capacity=3))
    await held(inbox, agent, "a", "b")
    await say(inbox, "read")
    await agent.next()
    await say(inbox, "third")
    assert await code(say(inbox, "fourth")) == "queue_full"
    assert await queue(inbox) == [("a", "held"), ("b", "held"), ("third", "queued")]
    assert (await inbox.send("c", "a", id="a")).duplicate
    await say(inbox, "elsewhere", lane="other")
    await inbox.push("c", "editor", "e", "an event is not a message")


async def test_the_seventeenth_message_is_refused_until_a_withdrawal_makes_room(rig):
    inbox = await rig.open(policy="attended")
    outcomes = await codes(*(say(inbox, f"m{n}") for n in range(17)))
    assert outcomes == ["ok"] * 16 + ["queue_full"]
    await inbox.withdraw("c", "m3")
    assert not (await inbox.send("c", "m16", id="m16")).duplicate


async def test_refused_and_repeated_sends_move_no_timer_and_write_no_update(rig, agent):
    inbox = await rig.open(agent, Policy(capacity=1))
    began = now()
    await say(inbox, "a")
    await asyncio.sleep(1)
    before = await inbox.status("c")
    outcomes = await codes(say(inbox, "a"), inbox.send("c", "x", id="a"), say(inbox, "b"))
    assert outcomes == ["ok", "id_conflict", "queue_full"]
    assert await inbox.status("c") == before
    assert (await agent.next()).started - began == about(1.5)


async def test_a_refused_send_now_neither_supersedes_nor_unpauses(rig, agent):
    inbox = await rig.open(agent, Policy("attended", capacity=1))
    await say(inbox, "a")
    attempt = await agent.next()
    await say(inbox, "b")
    assert await code(say(inbox, "x", mode="now")) == "queue_full"
    await asyncio.sleep(1)
    assert not attempt.cancelled
    await inbox.stop("c")
    assert await code(say(inbox, "x")) == "queue_full"
    assert (await lane(inbox)).paused


async def test_a_refused_command_fails_alone_and_creates_nothing(rig):
    inbox = await rig.open()
    outcomes = await codes(say(inbox, "a"), inbox.withdraw("ghost", "m"), say(inbox, "b"))
    assert outcomes == ["ok", "not_found", "ok"]
    assert [each.id for each in (await inbox.conversations()).items] == ["c"]
    assert await states(inbox, "a", "b") == ["queued", "queued"]


async def test_a_file_and_a_text_behind_a_turn_reach_the_next_with_their_senders(rig, agent):
    inbox = await rig.open(agent)
    await say(inbox, "busy")
    first = await agent.next()
    await inbox.send("c", attachments=[FILE], sender="Ines")
    await inbox.send("c", "what is in it?", sender="Omar")
    await first.end()

    file, text = (await agent.next()).turn.messages
    assert (file.sender, text.sender, text.text) == ("Ines", "Omar", "what is in it?")
    (attachment,) = file.attachments
    assert (attachment.name, attachment.size) == ("notes.txt", len(FILE["data"]))
    assert await attachment.read() == FILE["data"]


async def test_attachments_come_as_base64_or_as_links_that_are_never_fetched(rig):
    inbox = await rig.open()
    link = {"media_type": "image/png", "url": "https://example.invalid/cat.png"}
    sent = await inbox.send("c", attachments=[{"media_type": "text/plain", "data": "aGk="}, link])
    assert await sent.attachments[0].read() == b"hi"
    assert sent.attachments[1].url == link["url"]
    assert await code(sent.attachments[1].read()) == "not_found"
    assert await code(inbox.attachment("another", sent.attachments[0].id)) == "not_found"


async def test_a_caller_that_gives_up_does_not_disturb_its_batch(rig):
    inbox = await rig.open()
    sends = [asyncio.ensure_future(say(inbox, text)) for text in "abc"]
    await asyncio.sleep(0)
    sends[1].cancel()
    await asyncio.gather(sends[0], sends[2], say(inbox, "b"))
    assert sorted(text for text, _ in await queue(inbox)) == ["a", "b", "c"]


async def test_wait_returns_the_message_as_it_is_when_its_timeout_ends(rig, agent):
    inbox = await rig.open(agent, "attended")
    sent, began = await inbox.send("c", "a"), now()
    assert (await inbox.wait(sent, timeout=3)).state == "read"
    assert now() - began == about(3)


@pytest.mark.parametrize("ending", ["withdrawn", "held"])
async def test_wait_returns_as_soon_as_a_message_will_not_run_by_itself(rig, agent, ending):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "cut")
    await agent.next()
    waiting = asyncio.ensure_future(inbox.wait(await inbox.send("c", "a", id="a"), timeout=60))
    await asyncio.sleep(1)
    await (inbox.withdraw("c", "a") if ending == "withdrawn" else inbox.stop("c"))
    assert (await asyncio.wait_for(waiting, 2)).state == ending


async def test_an_inbox_with_no_agent_admits_and_a_later_worker_answers(rig):
    inbox = await rig.open()
    await say(inbox, "a")
    await asyncio.sleep(10)
    assert (await inbox.message("c", "a")).waiting_for == "slot"
    await rig.shut(inbox)
    worker = Puppet(echo)
    inbox = await rig.open(worker)
    assert (await inbox.message("c", "a", wait=30)).reply == "re: a"
