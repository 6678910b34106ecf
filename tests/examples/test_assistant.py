from tests.adapters.on_pydantic_ai import model
from tests.adapters.script import Script, Use, until


async def test_it_sets_a_reminder_and_tells_of_its_research(example, capsys):
    app, printed = example("assistant"), []
    timer = {"name": "stretch", "text": "Stretch.", "cron": "0 9 * * MON-FRI"}
    job = {"name": "mills", "task": "Look into tide mills."}
    calls = [Use("set_timer", "t1", timer), Use("start_job", "j1", job)]
    app.assistant.model = model(Script(calls, lambda request: request.of("user")[-1]))
    app.researcher.model = model(Script("They date from Roman times."))

    async def is_told():
        printed.append(capsys.readouterr().out)
        return "They date from Roman times." in "".join(printed)

    async with app.inbox as inbox:
        await inbox.send("me", "Remind me, and look into this.")
        await until(is_told)
        (stored,) = (await inbox.status("me")).timers
    assert (stored.cron, stored.timezone) == ("0 9 * * MON-FRI", "Europe/Paris")
