"""An editor, through a real `turnlane acp`, in front of a real server."""

import asyncio
import subprocess

import acp
import pytest
import pytest_asyncio

from tests.acp.peers import DEADLINE_S, HERE, eventually, lane_once, open_editor
from tests.support.server import TURNLANE, Server
from turnlane import QueueFull

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def editor(server):
    async with open_editor(server.url) as opened:
        yield opened


@pytest.fixture
def client(server):
    return server.client()


async def running(client, conversation):
    return await lane_once(client, conversation, lambda lane: lane.turn and lane.turn.partial)


async def queued(client, conversation, count):
    return (await lane_once(client, conversation, lambda lane: lane.queued == count)).queue


async def test_prompts_are_messages_of_the_sessions_conversation(editor, client):
    session = await editor.new()
    assert await editor.prompt(session, "héllo 🌍") == "end_turn"
    assert (editor.text(session), editor.remarks(session)) == ("re: héllo 🌍", "")

    await editor.prompt(
        session,
        "see",
        {"type": "resource_link", "name": "a.py", "uri": "file:///a.py"},
        {"type": "resource", "resource": {"uri": "file:///b.py", "text": "b = 1"}},
        {"type": "image", "mimeType": "image/png", "data": "cG5n"},
    )
    first, _, second, _ = (await client.transcript(session)).items
    assert first.text == "héllo 🌍"
    assert second.text == "see\n\n[a.py](file:///a.py)\n\nThe content of file:///b.py:\n\nb = 1"
    assert await second.attachments[0].read() == b"png"
    assert session in [each.session_id for each in (await editor.agent.list_sessions()).sessions]


async def test_tool_calls_and_a_reply_that_differs_from_the_stream_are_shown(editor):
    session = await editor.new()
    await editor.prompt(session, "tool")
    started, finished = (each for each in editor.updates[session] if "tool" in each.session_update)
    assert (started.title, started.raw_input) == ("search", {"for": "x"})
    assert (finished.tool_call_id, finished.status) == (started.tool_call_id, "completed")
    assert editor.text(session) == "A draft.\n\nFinal."
    assert editor.updates[session][-1].content.data == "cG5n"


async def test_http_and_acp_share_one_queue_order_and_capacity_behind_feedback(editor, client):
    session = await editor.new()
    await editor.prompt(session, "hand over")
    await running(client, session)
    prompts = []
    for number in range(16):
        if number % 2:
            prompts.append(editor.prompt(session, f"{number}."))
        else:
            await client.send(session, f"{number}.")
        queue = await queued(client, session, number + 1)

    with pytest.raises(acp.RequestError) as refusal:
        await editor.prompt(session, "16.")
    assert refusal.value.data == {"code": "queue_full"}
    with pytest.raises(QueueFull):
        await client.send(session, "16.")
    await client.withdraw(session, queue[1].id)
    assert await prompts.pop(0) == "cancelled"
    prompts.append(editor.prompt(session, "16."))
    await queued(client, session, 16)

    await client.send("gate", session)
    assert set(await asyncio.gather(*prompts)) == {"end_turn"}
    read = [
        item.text for item in (await client.transcript(session)).items if item.kind == "message"
    ]
    assert read[1:] == [f"{number}." for number in range(17) if number != 1]
    own = "".join(f"re: {number}." for number in [*range(3, 16, 2), 16])
    assert editor.text(session) == f"Handing over.{own}"
    assert "Queued" in editor.remarks(session)


async def test_overlapping_prompts_keep_their_order_and_one_turn_is_shown_once(editor, client):
    session = await editor.new()
    await client.set_policy(session, drain="all")
    await client.send(session, "wait")
    await running(client, session)
    prompts = [editor.prompt(session, text) for text in "abc"]
    await queued(client, session, 3)
    await client.send("gate", session)
    assert await asyncio.gather(*prompts) == ["end_turn"] * 3
    assert editor.text(session) == "re: a\n\nb\n\nc"


async def test_a_cancel_withdraws_a_waiting_prompt_and_leaves_the_rest(editor, client):
    session = await editor.new()
    await client.send(session, "wait")
    await client.send(session, "theirs")
    prompt = editor.prompt(session, "mine")
    await queued(client, session, 2)
    await editor.agent.cancel(session_id=session)
    assert await prompt == "cancelled"
    lane = (await client.status(session)).lanes["main"]
    assert (lane.state, [each.text for each in lane.queue]) == ("running", ["theirs"])


async def test_a_cancel_stops_its_own_turn_and_holds_nobody_elses_message(editor, client):
    session = await editor.new()
    prompts = [editor.prompt(session, "wait"), editor.prompt(session, "mine")]
    await running(client, session)
    await queued(client, session, 1)
    theirs = await client.send(session, "theirs")
    await editor.agent.cancel(session_id=session)
    assert await asyncio.gather(*prompts) == ["cancelled"] * 2
    assert (await client.wait(theirs, DEADLINE_S)).reply == "re: theirs"
    assert [turn.cause for turn in (await client.turns(session)).items] == [None, "stop"]


async def test_a_cancel_right_behind_its_prompt_still_ends_it(editor, client):
    session = await editor.new()
    prompt = editor.prompt(session, "wait")
    await asyncio.sleep(0)
    await editor.agent.cancel(session_id=session)
    assert await prompt == "cancelled"
    assert (await client.status(session)).lanes["main"].state in ("idle", "interrupted")


async def test_a_cancel_does_not_stop_another_clients_turn_that_folded_the_prompt(editor, client):
    session = await editor.new()
    await client.set_policy(session, when_busy="fold")
    theirs = await client.send(session, "fold")
    await lane_once(client, session, lambda lane: lane.state == "running")
    prompt = editor.prompt(session, "mine")

    async def folded():
        return len((await client.transcript(session)).items) == 2

    await eventually(folded)
    await editor.agent.cancel(session_id=session)
    assert await prompt == "cancelled"
    await client.send("gate", session)
    assert (await client.wait(theirs, DEADLINE_S)).reply == "Folded."


async def test_a_question_is_a_permission_request_that_any_surface_can_answer(editor, client):
    session = await editor.new()
    prompt = editor.prompt(session, "choose")
    call, options, outcome = await editor.requests.get()
    assert call.title == "Deploy?"
    assert [(o.name, o.kind) for o in options] == [("No", "reject_once"), ("Yes", "allow_once")]
    outcome.set_result({"outcome": "selected", "optionId": options[1].option_id})
    await prompt

    prompt = editor.prompt(session, "choose")
    call, _, outcome = await editor.requests.get()
    await client.answer(session, call.tool_call_id, "No")
    await prompt
    await eventually(outcome.cancelled)
    assert editor.text(session) == "You chose Yes.You chose No."

    prompt = editor.prompt(session, "choose")
    (await editor.requests.get())[2].set_result({"outcome": "cancelled"})
    assert await prompt == "cancelled"
    assert (await client.status(session)).lanes["main"].turn.cause == "stop"


async def test_a_jobs_question_reaches_the_editor_and_an_operators_does_not(editor, client):
    session = await editor.new()
    prompt = editor.prompt(session, "delegate")
    _, options, outcome = await editor.requests.get()
    outcome.set_result({"outcome": "selected", "optionId": options[1].option_id})
    assert (await prompt, editor.text(session)) == ("end_turn", "You chose Yes.")

    prompt = editor.prompt(session, "approve")
    await eventually(lambda: "waiting for an operator's answer" in editor.remarks(session))
    await client.answer(session, (await client.status(session)).lanes["main"].questions[0].id, "No")
    assert (await prompt, editor.requests.empty()) == ("end_turn", True)


async def test_the_next_prompt_answers_a_question_with_no_options(editor, client):
    session = await editor.new()
    assert await editor.prompt(session, "name") == "end_turn"
    assert await editor.prompt(session, "Ada") == "end_turn"
    assert editor.text(session) == "Your name?Hello, Ada."

    await editor.prompt(session, "name")
    await client.stop(session)
    await editor.prompt(session, "Never mind.")
    assert editor.text(session).endswith("re: Never mind.")


async def test_held_messages_never_look_like_work_and_are_never_started(editor, client):
    session = await editor.new()
    first, second = editor.prompt(session, "wait"), editor.prompt(session, "held")
    await running(client, session)
    (held,) = await queued(client, session, 1)
    await client.stop(session)
    assert await asyncio.gather(first, second) == ["cancelled"] * 2
    assert f"turnlane send-now {session} {held.id}" in editor.remarks(session)

    assert await editor.prompt(session, "new") == "end_turn"
    await editor.agent.load_session(cwd=str(HERE), session_id=session)
    await eventually(lambda: "is idle, with 0 queued and 1 held" in editor.remarks(session))
    await editor.agent.cancel(session_id=session)
    assert (await client.message(session, held.id)).state == "held"


async def test_loading_replays_every_page_of_any_conversation(editor, client):
    await client.set_policy("long", drain="all", capacity=1000)
    await client.send("long", "wait")
    texts = [f"{number}." for number in range(210)]
    for text in texts:
        last = await client.send("long", text)
    await client.send("gate", "long")
    await client.wait(last, DEADLINE_S)

    assert editor.hello.agent_capabilities.load_session
    await editor.agent.load_session(cwd=str(HERE), session_id="long")
    assert editor.text("long", "user_message_chunk") == "wait" + "".join(texts)
    assert editor.text("long").endswith("208.\n\n209.")


async def test_refusals_and_failures_name_their_cause(editor):
    with pytest.raises(acp.RequestError, match="nowhere") as missing:
        await editor.agent.load_session(cwd=str(HERE), session_id="nowhere")
    assert missing.value.code == -32002
    session = await editor.new()
    for text, cause in [("", "text"), ("x" * 2**21, "1 MiB"), ("fail", "no key")]:
        with pytest.raises(acp.RequestError, match=cause):
            await editor.prompt(session, text)
    assert await editor.prompt(session, "fine") == "end_turn"


async def test_deleting_the_conversation_ends_its_prompts(editor, client):
    session = await editor.new()
    prompts = [editor.prompt(session, "wait"), editor.prompt(session, "next")]
    await running(client, session)
    await queued(client, session, 1)
    await client.delete(session)
    assert await asyncio.gather(*prompts) == ["cancelled"] * 2


async def test_without_an_editors_pipes_it_says_how_it_is_used():
    done = subprocess.run([*TURNLANE, "acp"], stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 1
    assert done.stderr.endswith(b"Have an ACP editor start it.\n")


async def test_a_prompt_outlives_its_editor(server, client):
    async with open_editor(server.url) as editor:
        session = await editor.new()
        prompt = editor.prompt(session, "wait")
        await running(client, session)
        editor.process.stdin.close()
        assert await editor.process.wait() == 0
        await asyncio.gather(prompt, return_exceptions=True)
    await client.send("gate", session)
    await lane_once(client, session, lambda lane: lane.turn.state == "completed")


async def test_a_kill_of_the_server_ends_each_prompt_with_the_truth(tmp_path):
    with Server(tmp_path, "--agent", "tests.acp.peers:agent") as server:
        async with open_editor(server.url) as editor:
            session = await editor.new()
            first, second = editor.prompt(session, "wait"), editor.prompt(session, "held")
            await running(server.client(), session)
            await queued(server.client(), session, 1)
            server.kill()
            with pytest.raises(acp.RequestError, match=server.url):
                await editor.new()
            server.start()
            with pytest.raises(acp.RequestError, match="restarted"):
                await first
            assert await second == "cancelled"
            assert "is held" in editor.remarks(session)
