"""Batching, folding and order, as a person in a chat sees them."""

import asyncio

from tests.support.agents import Puppet, echo
from tests.telegram.fake import ANN, BOB, GROUP, until


async def test_one_thought_in_three_messages_is_one_turn(telegram, start):
    await start(echo, window=1.5)
    for text in ("one", "two", "three"):
        telegram.write(text)
    assert await telegram.said(1) == ["re: one\n\ntwo\n\nthree"]


async def test_a_message_during_a_turn_with_no_checkpoint_starts_the_next(telegram, start, agent):
    await start(agent)
    telegram.write("first")
    first = await agent.next()
    telegram.write("second")
    await telegram.confirmed()
    await first.end("one")
    await (await agent.next()).end("two")
    assert await telegram.said(2) == ["one", "two"]
    assert agent.read == [["first"], ["second"]]
    assert not first.cancelled


async def test_a_checkpoint_folds_and_a_later_message_gets_its_own_reply(telegram, start, agent):
    inbox = await start(agent)
    telegram.write("first")
    attempt = await agent.next()
    telegram.write("in time")
    await telegram.confirmed()
    assert await attempt.fold() == ["in time"]
    telegram.write("too late")
    await telegram.confirmed()
    await attempt.end("both")
    await (await agent.next()).end("the last")
    assert await telegram.said(2) == ["both", "the last"]
    items = (await inbox.transcript("telegram:11")).items
    messages = [await inbox.message("telegram:11", i.id) for i in items if i.kind == "message"]
    assert [(message.state, message.reply) for message in messages] == [
        ("answered", "both"),
        ("answered", "both"),
        ("answered", "the last"),
    ]


async def test_a_lane_drains_while_messages_keep_coming(telegram, start, agent):
    await start(agent)
    telegram.write("m0")
    for number in range(1, 7):
        attempt = await agent.next()
        if number < 6:
            telegram.write(f"m{number}")
            await telegram.confirmed()
        await attempt.end(f"r{number}")
    assert await telegram.said(6) == [f"r{number}" for number in range(1, 7)]
    assert agent.read == [[f"m{number}"] for number in range(6)]
    assert telegram.too_soon == 0


async def test_a_sender_who_never_pauses_is_answered_at_max_wait(telegram, start):
    await start(echo, window=3600, max_wait=0.5)

    async def chatter():
        telegram.write("more")
        await asyncio.sleep(0.1)
        return telegram.texts

    assert (await until(chatter))[0].startswith("re: more")


async def test_two_speakers_are_not_batched_and_do_not_wait_for_each_other(telegram, start, agent):
    await start(agent, window=0.3)
    telegram.write("@LaneBot slow", ANN, GROUP)
    asked = telegram.write("@lanebot quick", BOB, GROUP)
    attempts = {a.turn.lane: a for a in (await agent.next(), await agent.next())}
    assert {lane: a.texts for lane, a in attempts.items()} == {
        "11": ["@LaneBot slow"],
        "22": ["@lanebot quick"],
    }
    await attempts["22"].end("for Bob")
    assert await telegram.said(1) == ["for Bob"]
    assert telegram.sent[0]["reply_parameters"]["message_id"] == asked["message_id"]


async def test_a_long_paste_that_the_app_split_is_one_turn(telegram, start):
    agent = Puppet(echo)
    await start(agent, window=1.5)
    telegram.write("a" * 4096)
    telegram.write("b" * 900)
    await telegram.said(1)
    assert agent.read == [["a" * 4096, "b" * 900]]


async def test_an_album_is_one_turn_though_it_comes_late_and_slowly(telegram, start, agent):
    await start(agent, window=1)
    gate = asyncio.Event()
    for number in range(4):
        photo = telegram.file(b"large%d" % number, gate if number == 2 else None, width=900)
        caption = {"caption": "@LaneBot which one?"} if number == 0 else {}
        sizes = [telegram.file(b"thumbnail", width=90), photo]
        telegram.write(None, ANN, GROUP, photo=sizes, media_group_id="7", **caption)
        if number == 0:
            await until(lambda: telegram.fetched)
    await until(lambda: len(telegram.called("download")) == 4)
    await asyncio.sleep(1.2)  # Longer than the window.
    gate.set()
    messages = (await agent.next()).turn.messages
    assert [message.text for message in messages] == ["@LaneBot which one?", "", "", ""]
    photos = [await message.attachments[0].read() for message in messages]
    assert photos == [b"large0", b"large1", b"large2", b"large3"]


async def test_a_slow_download_keeps_its_place_and_delays_no_other_chat(telegram, start):
    agent, gate = Puppet(echo), asyncio.Event()
    await start(agent)
    telegram.write(caption="first", document=telegram.file(b"slow", gate))
    telegram.write("second")
    await until(lambda: telegram.called("download"))
    telegram.write("elsewhere", BOB)
    assert await telegram.said(1) == ["re: elsewhere"]
    assert len(telegram.pending) == 3
    gate.set()
    await telegram.confirmed()
    await until(lambda: sum(map(len, agent.read)) == 3)
    assert [text for texts in agent.read for text in texts] == ["elsewhere", "first", "second"]


async def test_the_sender_is_told_when_the_queue_is_full(telegram, start, agent):
    await start(agent, "attended", capacity=1)
    telegram.write("running")
    attempt = await agent.next()
    telegram.write("queued")
    refused = telegram.write("one too many")
    (notice,) = await telegram.said(1)
    assert notice.startswith("Your message “one too many” was refused. The queue is full.")
    await attempt.end("one")
    attempt = await agent.next()
    # With room again, neither a repeat nor an edit sends it behind the sender's back.
    await telegram.confirmed()
    telegram.deliver_again()
    telegram.edit(refused)
    telegram.write("next")
    await telegram.confirmed()
    await attempt.end("two")
    assert (await agent.next()).texts == ["next"]
    assert await telegram.said(3) == [notice, "one", "two"]
