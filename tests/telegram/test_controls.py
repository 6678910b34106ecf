"""The /commands, questions and the typing indicator."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.telegram.fake import ANN, BOB, GROUP, until
from turnlane import RetryLater
from turnlane.doors.chat import indicator
from turnlane.doors.telegram import Telegram


async def hold_two(telegram, agent):
    """A stopped turn with two messages held behind it."""
    telegram.write("running")
    attempt = await agent.next()
    await attempt.stream("So far")
    for text in ("one", "two", "/stop"):
        telegram.write(text)
    await telegram.said(1)
    return attempt


async def test_stop_acts_at_once_and_says_what_is_held(telegram, start, agent):
    inbox = await start(agent)
    attempt = await hold_two(telegram, agent)
    assert attempt.cancelled
    assert telegram.texts == [
        "Stopped.\nMy last turn was cut; /resume goes on with it.\n"
        "2 messages held (/release sends, /clear withdraws):\n• “one”\n• “two”"
    ]
    telegram.write("/resume")
    resumed = await agent.next()
    assert resumed.texts == ["running"]
    assert await resumed.history() == []
    assert "2 messages held" in (await telegram.said(2))[1]
    await resumed.end(None)
    telegram.write("/release")
    assert (await agent.next()).texts == ["one", "two"]
    assert (await telegram.said(3))[2].startswith("Released 2 messages.")
    transcript = await inbox.transcript("telegram:11")
    assert [item.text for item in transcript.items] == ["running", "one", "two"]


async def test_retry_answers_again_and_other_commands_reach_the_agent(telegram, start, agent):
    await start(agent)
    telegram.write("/retry")
    assert (await telegram.said(1))[0].startswith("My last turn has no message to try again.")
    telegram.write("/compact")
    first = await agent.next()
    telegram.write("/retry")
    assert (await telegram.said(2))[1].startswith("I cannot go back while")
    await first.end("First.")
    await telegram.said(3)
    telegram.write("/retry")
    second = await agent.next()
    assert (second.texts, await second.history()) == (["/compact"], [])
    await second.end("Second.")
    assert "Second." in await telegram.said(5)


async def test_retry_takes_back_nobody_elses_turn(telegram, start):
    inbox = await start(echo)
    for count, user in enumerate([ANN, BOB], 1):
        telegram.write("@LaneBot hello", user=user, chat=GROUP)
        await telegram.said(count)
    telegram.write("/retry", user=ANN, chat=GROUP)
    assert "someone else" in (await telegram.said(3))[2]
    (conversation,) = (await inbox.conversations()).items
    assert not any(item.rewound for item in (await inbox.transcript(conversation.id)).items)


async def test_during_a_takeover_only_the_operator_and_a_refusal_are_heard(telegram, start):
    inbox = await start(echo, capacity=1)
    telegram.write("hello")
    await telegram.said(1)
    await inbox.take_over("telegram:11")
    typed = len(telegram.called("sendChatAction"))
    for text in ("/queue", "anyone?", "too many"):
        telegram.write(text)
    assert "was refused" in (await telegram.said(2))[1]
    await inbox.post("telegram:11", "Sam here.", sender="Sam")
    assert (await telegram.said(3))[2:] == ["Sam here."]
    assert len(telegram.called("sendChatAction")) == typed


async def test_clear_withdraws_what_is_held(telegram, start, agent):
    await start(agent)
    await hold_two(telegram, agent)
    telegram.write("/clear")
    answer = (await telegram.said(2))[1]
    assert answer.startswith("Withdrew 2 messages.") and "Nothing is queued or held." in answer
    telegram.write("/release")
    telegram.write("three")
    assert (await agent.next()).texts == ["three"]


async def test_new_stops_clears_and_resets(telegram, start, agent):
    inbox = await start(agent)
    await hold_two(telegram, agent)
    telegram.write("/new")
    assert (await telegram.said(2))[1] == "Started afresh.\nNothing is queued or held."
    telegram.write("three")
    attempt = await agent.next()
    assert (attempt.texts, await attempt.history()) == (["three"], [])
    assert (await inbox.status("telegram:11")).lanes["main"].held == 0


async def test_each_command_is_answered_in_a_chat_never_used(telegram, start, agent):
    await start(agent)
    names = ("start", "help", "stop", "resume", "release", "queue", "clear", "new")
    for number, name in enumerate(names, 100):
        telegram.write(f"/{name}", ANN | {"id": number})
    answers = await telegram.said(len(names))
    assert all(answer.endswith("Nothing is queued or held.") for answer in answers)
    assert agent.attempts == []


async def test_a_command_in_a_group_acts_on_the_senders_lane_only(telegram, start, agent):
    inbox = await start(agent)
    telegram.write("@LaneBot for Ann", ANN, GROUP)
    await agent.next()
    telegram.write("@LaneBot for Bob", BOB, GROUP)
    await agent.next()
    telegram.write("/stop@lanebot", BOB, GROUP)
    assert (await telegram.said(1))[0].startswith("Bob Ray: Stopped.")
    lanes = (await inbox.status("telegram:-1007")).lanes
    assert (lanes["11"].state, lanes["22"].state) == ("running", "interrupted")


async def test_a_command_that_is_delivered_again_does_nothing(telegram, start, agent):
    inbox = await start(agent)
    telegram.write("/resume")
    stop = telegram.write("/stop")
    telegram.write("running")
    attempt = await agent.next()
    await telegram.confirmed()
    telegram.deliver_again()
    telegram.edit(stop)
    await telegram.confirmed()
    assert not attempt.cancelled
    await inbox.stop("telegram:11")
    telegram.deliver_again()
    telegram.write("/queue")
    assert (await telegram.said(3))[2].startswith("My last turn was cut")
    assert len(agent.attempts) == 1


async def test_a_blocked_lane_refuses_messages_and_says_who_can_help(telegram, start, agent):
    await start(agent, "attended")
    telegram.write("pay")
    began = asyncio.Event()

    async def pay():
        began.set()
        await asyncio.Event().wait()

    (await agent.next()).do(lambda turn: turn.step("pay", pay))
    await began.wait()
    for text in ("/stop", "hello?", "/resume"):
        telegram.write(text)
    answers = await telegram.said(3)
    assert all("turnlane resolve" in answer for answer in answers)
    assert answers[1].startswith("Your message “hello?” was refused.")


async def ask(turn):
    options = ["Yes", "No " + "ö" * 80] if "?" in turn.text else None
    return f"got {await turn.ask('q', 'Run `rm *.tmp *.bak`?', options)}"


async def test_only_the_person_asked_can_press_a_button(telegram, start):
    await start(ask)
    telegram.write("@LaneBot tidy?", ANN, GROUP, message_thread_id=5, is_topic_message=True)
    assert await telegram.said(1) == ["Run `rm *.tmp *.bak`?"]
    telegram.press(telegram.sent[0], "No " + "ö" * 80, BOB)
    await telegram.confirmed()
    assert not telegram.called("editMessageReplyMarkup")
    telegram.press(telegram.sent[0], "Yes", ANN)
    assert (await telegram.said(2))[1] == "got Yes"

    telegram.write("@LaneBot again?", ANN, GROUP, message_thread_id=5, is_topic_message=True)
    await telegram.said(3)
    telegram.press(telegram.sent[0], "Yes", ANN)
    await telegram.confirmed()
    assert [call["text"] for call in telegram.called("answerCallbackQuery")] == [
        "That question is for someone else.",
        "Answered: Yes",
        "That question is closed.",
    ]
    assert len(telegram.texts) == 3


async def test_matching_text_answers_and_other_text_waits_with_one_reminder(telegram, start):
    agent = Puppet(ask)
    await start(agent)
    telegram.write("tidy?")
    await telegram.said(1)
    for text in ("by the way", "and also", " yes"):
        telegram.write(text)
    _, reminder, reply = (await telegram.said(3))[:3]
    assert reminder.startswith("Your message is queued. I am waiting for your answer to “Run")
    assert reply == "got Yes"
    await until(lambda: len(agent.read) == 2)
    assert agent.read[1] == ["by the way", "and also"]


async def test_any_text_answers_an_open_question_once(telegram, start):
    agent = Puppet(ask)
    await start(agent)
    telegram.write("first")
    await telegram.said(1)
    telegram.write("blue")
    await telegram.said(2)
    telegram.write("second")
    await telegram.said(3)
    await telegram.confirmed()
    telegram.deliver_again()
    telegram.write("green")
    assert (await telegram.said(4))[1::2] == ["got blue", "got green"]
    assert agent.read == [["first"], ["second"]]


@pytest.fixture
def typing(telegram, monkeypatch):
    """`await typing(chat)` says whether the indicator is being kept up in that chat."""
    monkeypatch.setattr(Telegram, "working_s", 0.05)
    monkeypatch.setattr(indicator, "LOOK_EVERY_S", 0.02)

    def count(chat):
        return sum(call["chat_id"] == chat for call in telegram.called("sendChatAction"))

    async def is_typing(chat=ANN["id"]):
        # Bob's running turn is the clock, so a slow machine cannot make this pass.
        async def beats(number):
            target = count(BOB["id"]) + number
            await until(lambda: count(BOB["id"]) >= target)

        await beats(4)
        before = count(chat)
        await beats(6)
        return count(chat) > before

    return is_typing


async def test_typing_shows_only_while_work_is_under_way(telegram, start, agent, typing):
    inbox = await start(agent)
    telegram.write("for ever", BOB)
    await agent.next()
    telegram.write("work")
    attempt = await agent.next()
    assert await typing()

    answer = attempt.do(lambda turn: turn.ask("q", "Sure?"))
    await telegram.said(1)
    assert not await typing()
    telegram.write("sure")
    await answer
    assert await typing()

    await attempt.end(RetryLater(3600))
    await until(lambda: _state(inbox, "waiting"))
    assert not await typing()

    telegram.write("held")
    telegram.write("/stop")
    telegram.write("/resume")
    await (await agent.next()).end(None)
    await until(lambda: _state(inbox, "idle"))
    assert (await inbox.status("telegram:11")).lanes["main"].held == 1
    assert not await typing()


async def _state(inbox, state):
    return (await inbox.status("telegram:11")).lanes["main"].state == state


async def test_typing_shows_while_a_turn_waits_for_a_slot(telegram, start, agent, typing):
    await start(agent, options={"concurrency": 1})
    telegram.write("for ever", BOB)
    await agent.next()
    telegram.write("waits")
    await telegram.confirmed()
    assert await typing()
    assert len(agent.attempts) == 1


async def test_typing_shows_during_the_window_and_again_after_a_restart(telegram, start):
    inbox = await start(echo, window=3600, max_wait=3600)
    telegram.write("waits")
    await until(lambda: telegram.called("sendChatAction"))
    await inbox.__aexit__(None, None, None)
    telegram.calls.clear()
    await start(echo, window=3600, max_wait=3600)
    shown = await until(lambda: telegram.called("sendChatAction"))
    assert shown[0] == {"chat_id": 11, "action": "typing"}
