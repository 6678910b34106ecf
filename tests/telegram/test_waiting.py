"""Questions that outlast a restart, reminders, and jobs' questions, in a Telegram chat."""

import asyncio
import json
import re

import pytest

from tests.adapters.script import Script, Use
from tests.http.agents import scripted
from tests.support.server import ROOT, Server
from tests.telegram.fake import TOKEN, until


async def test_the_first_button_answers_after_a_restart(telegram, start):
    first = await start(scripted)
    telegram.write("ask")
    await telegram.said(1)
    await first.__aexit__(None, None, None)
    inbox = await start(scripted)
    telegram.press(telegram.sent[0], "yes")
    assert await telegram.said(2) == ["Go on?", "chose yes"]
    assert (await inbox.turns("telegram:11")).items[0].questions[0].by == "Ann"


async def test_a_reminder_comes_to_the_chat_that_set_it_and_is_listed(telegram, start):
    async def reminds(turn):
        if turn.text == "remind":
            await turn.schedule("daily", "Daily.", cron="0 9 * * *", timezone="Asia/Tokyo")
            await turn.schedule("soon", "Soon.", after=0.05)
        return turn.text

    await start(reminds)
    telegram.write("remind")
    assert await telegram.said(2) == ["remind", "Soon."]
    telegram.write("/queue")
    listed = (await telegram.said(3))[2].splitlines()[-1]
    assert listed.startswith("The reminder “daily” is due 20") and listed.endswith("09:00 JST.")


@pytest.mark.parametrize("how", ["press", "reply"])
async def test_a_jobs_question_takes_a_press_or_a_reply_but_no_plain_text(telegram, start, how):
    await start(scripted)
    telegram.write("spawn ask")
    assert sorted(await telegram.said(2)) == ["Go on?", "echo spawn ask"]
    asked = telegram.sent[telegram.texts.index("Go on?")]
    telegram.write("yes")
    assert (await telegram.said(3))[2] == "echo yes"
    if how == "press":
        telegram.press(asked, "yes")
    else:
        telegram.write("Yes", reply_to_message=asked["message"])
    assert (await telegram.said(4))[3] == "echo chose yes"


async def test_an_operators_question_is_only_a_wait_and_no_text_answers_it(telegram, start):
    inbox = await start(scripted)
    telegram.write("approve")
    async with await inbox.updates("telegram:11", after=0) as updates:
        await anext(update async for update in updates if update.type == "question.asked")
    for text in ("yes", "/queue"):
        telegram.write(text)
    await until(lambda: telegram.texts)
    (told,) = telegram.texts
    assert told.startswith("I am waiting for an operator's answer") and "secret" not in told
    assert "1 message queued" in told


async def test_the_readmes_bot_sets_a_reminder_and_looks_into_things(telegram, tmp_path):
    config = re.search(r"```toml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    config = config.replace("[12345]", f'[11]\napi_url = "{telegram.url}"\npolicy.window = 0')
    (tmp_path / "turnlane.toml").write_text(config)
    timer = {"name": "stretch", "text": "Stretch.", "cron": "0 9 * * MON-FRI"}
    job = {"name": "mills", "task": "Tide mills."}
    script = Script(Use("set_timer", "t1", timer), "Will do.", Use("start_job", "j1", job), "ok")
    model = ("--model", "m", "--base-url", f"{script.provider.url}/v1")
    server = Server(tmp_path, *model, env={"TELEGRAM_BOT_TOKEN": TOKEN})
    try:
        await asyncio.to_thread(server.start)
        telegram.write("remind me every weekday at nine")
        assert await telegram.said(1) == ["Will do."]
        telegram.write("look into this and tell me when you know")
        await until(lambda: 'outcome \\"completed' in json.dumps(script.provider.bodies))
        async with server.client() as client:
            (stored,) = (await client.status("telegram:11")).timers
    finally:
        server.kill()
        await script.provider.close()
    assert (stored.cron, stored.timezone) == ("0 9 * * MON-FRI", "Europe/Paris")
