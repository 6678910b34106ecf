"""What is Slack's own: acknowledgements, threads, scopes and markup."""

import asyncio
import itertools

import pytest

from tests.doors.conftest import reported, said
from tests.doors.fake_slack import BOT, GROUP
from tests.http.agents import scripted
from tests.support.agents import Puppet, echo
from tests.support.faults import Faults
from tests.telegram.fake import until
from turnlane.doors.chat import Formatted
from turnlane.doors.slack import events
from turnlane.doors.slack.sending import mrkdwn
from turnlane.runtime.seams import Seams

pytestmark = pytest.mark.parametrize("fake", ["slack"], indirect=True)


async def test_a_mention_that_comes_as_two_events_or_only_as_a_retry_is_one_message(fake, start):
    agent = Puppet(echo)
    await start(agent)
    await fake.write("twice", to="bot in group")
    channel, message = await fake.write("retried", to="bot in group", live=False)
    await fake.tell(message | {"channel": channel, "type": "app_mention"}, attempt=2)
    await said(fake, 2)
    await until(lambda: not fake.unacknowledged)
    assert agent.read == [["@Lanebot twice"], ["@Lanebot retried"]]


async def test_nothing_is_acknowledged_until_the_store_takes_it(fake, start):
    faults = Faults()
    await start(echo, options={"_seams": Seams(wrap_store=faults.wrap)})
    faults.full = True
    await fake.write("hello")
    await fake.envelope("slash_commands", {})
    await until(lambda: len(fake.unacknowledged) == 1)
    await asyncio.sleep(0.5)
    assert [each["event"]["text"] for each in fake.unacknowledged.values()] == ["hello"]
    faults.heal()
    assert await said(fake, 1) == ["re: hello"]
    await until(lambda: not fake.unacknowledged)


async def test_a_thread_is_a_conversation_that_knows_what_it_is_under(fake, start):
    agent = Puppet(echo)
    inbox = await start(agent)
    _, opening = await fake.write("The build is red", user="bob", to="group")
    await fake.write("why?", to="bot in group", thread_ts=opening["ts"])
    await said(fake, 1)
    (message,) = agent.attempts[0].turn.messages
    assert message.conversation == f"slack:{GROUP}:{opening['ts']}"
    assert message.meta["reply_to"] == {"sender": "Bob", "text": "The build is red"}
    assert fake.posts[0][1]["thread_ts"] == opening["ts"]

    await inbox.__aexit__()
    _, other = await fake.write("Another", to="group")
    for thread in (opening, other):
        await fake.write("while down", to="bot in group", thread_ts=thread["ts"])
    await start(agent)
    await said(fake, 3)
    assert {post["thread_ts"] for _, post in fake.posts[1:]} == {opening["ts"], other["ts"]}


async def test_the_agent_reads_what_a_person_sees(fake, start, agent):
    await start(agent)
    text = "<@U22> <#C7|general> <!here> <https://a.example|the page> <https://b.example> &amp;lt;"
    shared = [{"author_name": "Bob", "text": "first\nsecond"}]
    await fake.write(text, is_markup=True, attachments=shared)
    assert (await agent.next()).texts == [
        "@Bob #general @here the page (https://a.example) https://b.example &lt;\n"
        "> Bob\n> first\n> second"
    ]


async def test_a_name_that_is_late_is_an_id_and_is_asked_for_again(fake, start, monkeypatch):
    await start(echo)
    with monkeypatch.context() as patch:
        patch.setattr(events, "LOOKUP_S", 0)
        await fake.write("<@U22>", is_markup=True)
        await said(fake, 1)
    await fake.write("<@U22>", is_markup=True)
    assert await said(fake, 2) == ["re: @U22", "re: @Bob"]


async def test_another_bot_is_only_overheard(fake, start, agent):
    await start(agent)
    await fake.write("/help", user="bob", to="bot in group", bot_id="B2")
    await fake.write("hello", to="bot in group")
    assert [each.kind for each in (await agent.next()).turn.messages] == ["event", "message"]


async def test_a_command_begins_with_a_mark_that_slack_passes_on(fake, start):
    await start(echo)
    await fake.write("!new idea")
    await said(fake, 1)
    await fake.write("!help", to="bot in group")
    first, second = await said(fake, 2)
    assert first == "re: !new idea" and "!stop ends my turn" in second


async def test_a_jobs_question_is_answered_by_a_button_or_by_the_command(fake, start):
    await start(scripted)
    await fake.write("spawn ask")
    await said(fake, 2)
    await fake.write("!answer yes")
    assert (await said(fake, 3))[2] == "echo chose yes"


@pytest.mark.parametrize("scope", ["chat:write", "files:read", "users:read", "channels:read"])
async def test_a_missing_scope_is_named(fake, start, scope):
    fake.scopes.remove(scope)
    inbox = await start(echo, state="degraded" if scope == "channels:read" else "connected")
    await fake.write("hello", file=b"x")
    assert scope in await reported(inbox, "degraded")


async def test_a_second_connection_is_named(fake, start):
    fake.rivals = 1
    assert "second connection" in await reported(await start(echo, state="degraded"), "degraded")


async def test_files_from_another_workspace_and_from_elsewhere_arrive(fake, start, agent):
    await start(agent)
    fake.files["F0"] = b"x"
    outside = {
        "id": "F1",
        "is_external": True,
        "name": "Plan",
        "url_private": "https://a.example/p",
    }
    await fake.write("see", files=[{"id": "F0", "file_access": "check_file_info"}, outside])
    (message,) = (await agent.next()).turn.messages
    assert message.text == "see\n> Plan: https://a.example/p"
    assert [await file.read() for file in message.attachments] == [b"x"]


async def test_a_standing_rate_limit_only_slows_catching_up(fake, start):
    def every_other(method, fields):
        if method == "conversations.history" and next(calls) % 2:
            raise fake.limit(0)

    inbox, calls = await start(echo), itertools.count()
    await inbox.__aexit__()
    for number in range(40):
        await fake.write(str(number))
    fake.intercept = every_other
    await start(echo)
    assert await said(fake, 40) == [f"re: {number}" for number in range(40)]


async def test_the_token_of_the_wrong_kind_is_named(fake, start):
    inbox = await start(echo, state="unauthorized", app_token=fake.tokens[0])
    assert "SLACK_APP_TOKEN is wrong" in await reported(inbox, "unauthorized")


async def test_the_token_is_not_sent_to_where_a_shared_file_points(fake, start):
    await start(echo)
    elsewhere = fake.origin.replace("127.0.0.1", "localhost")
    fake.files["F0"] = b"x"
    await fake.write("see", files=[{"url_private": f"{elsewhere}/files-pri/F0"}])
    assert "could not be downloaded" in (await said(fake, 1))[0]


async def test_options_that_no_button_holds_are_listed(fake, start):
    async def asks(turn):
        return await turn.ask("q", "Which?", [f"{number} {'x' * 80}" for number in range(30)])

    await start(asks)
    await fake.write("go")
    await until(lambda: fake.sent and fake.sent[-1].buttons)
    assert f"• 29 {'x' * 80}" in fake.sent[-1].text
    await fake.press(fake.sent[-1].buttons[29], user="ann")
    await until(lambda: fake.sent[-1].text == f"29 {'x' * 80}")


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        ("**a _b_** ~~c~~ `<d>`", "*a _b_* ~c~ `&lt;d&gt;`"),
        ("[a > b](https://a.example/?x=1&y=2)", "<https://a.example/?x=1&amp;y=2|a &gt; b>"),
        ("> one\n> two\n\n# Title", "&gt; one\n&gt; two\n\n*Title*"),
        ("```py\n  x = 1\n```", "```  x = 1```"),
        (f"[<@{BOT}>](@{BOT})", f"&lt;@{BOT}&gt; (@{BOT})"),
    ],
)
def test_markdown_becomes_slacks_own(fake, source, sent):
    assert mrkdwn(Formatted.from_markdown(source)) == sent
