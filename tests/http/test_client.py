"""`Client`: the inbox's methods over HTTP, through restarts and lost answers."""

import asyncio
import inspect
import re
import socket

import pytest

from tests.http.watching import SCRIPTED, blocked, hanging, lane_when
from tests.support.server import Server
from turnlane import Client, Inbox, Invalid, NotFound, NotResumable, StoreUnavailable

METHODS = """send message wait edit move withdraw send_now stop resume release resolve answer reset
set_policy status transcript turns updates conversations delete push retract attachment overview"""


@pytest.mark.parametrize("name", METHODS.split())
def test_each_method_takes_what_the_inboxs_does(name):
    def parameters(owner):
        found = inspect.signature(getattr(owner, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    assert parameters(Client) == parameters(Inbox)


def test_it_works_with_no_block_and_across_event_loops(server, chat):
    client = server.client()
    message = asyncio.run(client.send(chat, "hi"))
    assert asyncio.run(client.wait(message)).reply == "echo hi"


@pytest.mark.parametrize("id", ["a b?c#d", "100%25", "%2F", "ü🙂", "a+b&c=d;e", ".x", "a\\b", " "])
async def test_any_fit_id_names_itself(client, chat, id):
    message = await client.wait(await client.send(chat + id, "hi", id=id))
    assert (message.conversation, message.id, message.reply) == (chat + id, id, "echo hi")
    assert [each.id for each in (await client.conversations(prefix=chat + id)).items] == [chat + id]


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.delete(".."),
        lambda client: client.withdraw("c", "../.."),
        lambda client: client.send("c", "\ud800"),
        lambda client: client.send("c", b"bytes"),
        lambda client: client.send("c", "x", meta={"n": float("nan")}),
        lambda client: client.send("c", "x", attachments=[object()]),
        lambda client: client.set_policy("c", turn_timeout=float("inf")),
        lambda client: client.set_policy("c", widow=1),
    ],
)
async def test_what_the_library_refuses_is_refused(client, call):
    with pytest.raises(Invalid):
        await call(client)


async def test_the_controls_do_what_the_librarys_do(client, chat):
    first = await hanging(client, chat)
    for id in "abc":
        await client.send(chat, id, id=id)
    await client.edit(chat, "a", "A")
    await client.move(chat, "c", "a")
    await client.withdraw(chat, "b")
    assert (await client.wait(first, 0.05)).state == "read"
    assert (await client.stop(chat)).lanes["main"].held == 2
    await client.resume(chat)
    assert (await client.wait(first)).reply == "echo hang"
    with pytest.raises(NotResumable) as refused:
        await client.resume(chat)
    assert refused.value.code == "not_resumable"
    assert (await client.wait(await client.send_now(chat, "a"))).reply == "echo A"
    await client.release(chat)
    assert (await client.message(chat, "c", wait=60)).reply == "echo c"
    await client.reset(chat)
    assert (await client.transcript(chat, before="end", limit=1)).items[0].kind == "reset"
    newest = await client.turns(chat, limit=2)
    assert len(newest.items + (await client.turns(chat, after=newest.next)).items) == 3
    await client.delete(chat)
    with pytest.raises(NotFound):
        await client.status(chat)


async def test_questions_steps_and_events_go_through(client, chat):
    message = await client.send(chat, "ask")
    (question,) = (await lane_when(client, chat, lambda lane: lane.questions)).questions
    await client.answer(chat, question.id, "yes")
    assert (await client.wait(message)).reply == "chose yes"
    (step,) = (await blocked(client, chat)).uncertain
    assert (await client.resolve(chat, step.id, "unknown")).lanes["main"].turn.state == "failed"
    pushed = await client.push(chat, chat, "1", "v1", key="k", initial=True, wake=False)
    retracted = await client.retract(chat, chat, "2", "k")
    assert (pushed.outcome, retracted.outcome) == ("first", "retracted")


async def test_attachments_can_be_read_wherever_they_appear(client, chat):
    await hanging(client, chat)
    file = {"media_type": "text/plain", "name": "ü.txt", "data": b"\x00abc"}
    message = await client.send(chat, attachments=[file])
    (queued,) = (await client.status(chat)).lanes["main"].queue
    await client.wait(await client.send_now(chat, message.id))
    (item,) = [item for item in (await client.transcript(chat)).items if item.attachments]
    for holder in (message, queued, item):
        assert await holder.attachments[0].read() == b"\x00abc"
    assert (await client.attachment(chat, item.attachments[0].id))[0] == item.attachments[0]


async def test_a_timeout_around_one_read_does_not_end_the_stream(client, chat):
    updates = await client.updates(chat)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(updates), 0.05)
    await client.send(chat, "hi")
    assert (await anext(updates)).seq == 1


async def test_closing_the_client_ends_its_streams(server, chat):
    async with server.client() as client:
        reading = asyncio.create_task(anext(await client.updates(chat), "ended"))
        await asyncio.sleep(0)
    assert await reading == "ended"


async def test_the_stream_of_all_conversations_gives_summaries(client, chat):
    summaries = client.updates()
    await client.send(chat, "hang")
    async for summary in summaries:
        if summary.id == chat and summary.state == "running":
            break
    assert (summary.queued, summary.states) == (0, ["running"])


async def test_a_watcher_and_a_wait_go_on_after_a_kill_with_no_gap(tmp_path):
    with Server(tmp_path, *SCRIPTED, "--policy", "unattended") as server:
        async with server.client() as client:
            await client.set_policy("c", window=0)
            message = await hanging(client, "c")
            start = (await client.status("c")).seq
            # It has had no numbered update when the server dies.
            updates = await client.updates("c")
            waiting = asyncio.create_task(client.wait(message))
            await asyncio.to_thread(server.restart)
            assert (await waiting).reply == "echo hang"
            end = (await client.status("c")).seq
            numbers = []
            while end not in numbers:
                numbers += filter(None, [(await anext(updates)).seq])
            assert numbers == list(range(start + 1, end + 1))

            impatient = await server.client(patience=0.2).updates("c")
            server.kill()
            with pytest.raises(StoreUnavailable, match="No turnlane server"):
                await anext(impatient)


async def test_a_send_whose_answer_is_lost_is_stored_once(server, client, chat):
    requests = []

    async def lossy(reader, writer):
        requests.append(await reader.readuntil(b"}"))
        answers, forward = await asyncio.open_connection("127.0.0.1", server.port)
        forward.write(requests[-1])
        head = await answers.readuntil(b"\r\n\r\n")
        answer = head + await answers.readexactly(int(re.search(rb"length: (\d+)", head)[1]))
        if len(requests) > 1:
            writer.write(answer)
        forward.close()
        writer.close()

    async with await asyncio.start_server(lossy, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        message = await Client(f"http://127.0.0.1:{port}").send(chat, "once")
    await client.wait(message)
    assert (len(requests), message.duplicate) == (2, False)
    assert [item.text for item in (await client.transcript(chat)).items] == ["once", "echo once"]


async def test_with_no_server_the_error_says_so_and_names_the_id_to_repeat():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(StoreUnavailable, match=r"(?s)turnlane serve.*again with id="):
            await client.send("c", "hi")
        with pytest.raises(StoreUnavailable):
            await anext(client.updates("c"))


@pytest.mark.parametrize("url", ["localhost:8470", "", "ftp://host", "http://h:99999"])
def test_a_url_that_is_none_is_invalid(url):
    with pytest.raises(Invalid, match="URL"):
        Client(url)
