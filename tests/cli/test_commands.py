"""The client commands, as processes in front of a real server."""

import json
import shlex
import socket

import pytest

from tests.http.watching import blocked, hanging, lane_when


@pytest.fixture
def run(server):
    def succeeded(*args, input=None):
        ran = server.run(*args, input=input)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return succeeded


@pytest.fixture
def follow(run):
    """Runs the command that a report offers, as a shell would read it."""

    def followed(report, words):
        (line,) = [line for line in report.splitlines() if "turnlane " in line and words in line]
        return run(*shlex.split(line, comments=True)[1:])

    return followed


async def test_send_prints_the_id_or_with_wait_the_reply(run, client, chat, tmp_path):
    (tmp_path / "a.png").write_bytes(b"picture")
    id = run("send", chat, "one", "--attach", str(tmp_path / "a.png")).strip()
    (file,) = (await client.message(chat, id)).attachments
    assert (file.name, file.media_type, await file.read()) == ("a.png", "image/png", b"picture")
    assert run("send", chat, "-", "--wait", input="\ufefftwo\nlines\n") == "echo two\nlines\n"


def test_a_wait_that_gets_no_answer_fails_and_says_why(server, chat):
    ran = server.run("send", chat, "fail", "--wait")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "secret cause" in ran.stderr
    assert f"turnlane resume {chat}" in ran.stderr


async def test_the_commands_that_why_and_status_offer_work(run, follow, client, chat):
    chat, lane = f"-{chat} 'odd' $HOME", "side lane"
    await client.set_policy(chat, preset="attended")
    first = await hanging(client, chat, lane)
    for id in "ab":
        await client.send(chat, id, id=id, lane=lane)
    stopped = run("stop", "--lane", lane, "--", chat)
    assert "side lane: interrupted, paused, 2 held" in stopped
    follow(stopped, "resume")
    assert (await client.wait(first)).reply == "echo hang"
    why = run("why", "--", chat, "b")
    assert why.startswith("b is held, waiting for a person.")
    follow(why, "send-now")
    assert (await client.message(chat, "b", wait=60)).reply == "echo b"
    follow(why, "release")
    assert (await client.message(chat, "a", wait=60)).reply == "echo a"


async def test_a_question_is_shown_with_the_way_to_answer(run, follow, client, chat):
    message = await client.send(chat, "ask")
    await lane_when(client, chat, lambda lane: lane.questions)
    why = run("why", chat, message.id)
    assert "Go on? [yes / no way]" in why
    follow(why, "no way")
    assert (await client.wait(message)).reply == "chose no way"


async def test_an_uncertain_step_is_shown_with_its_input(server, run, client, chat):
    (step,) = (await blocked(client, chat)).uncertain
    status = run("status", chat)
    assert 'charge, with input {"card":"secret-4242"}' in status
    assert f"turnlane resolve {chat} {step.id} not_done" in status
    assert "must be JSON" in server.run("resolve", chat, step.id, "done", "--result", "{").stderr
    run("resolve", chat, step.id, "done", "--result", "[7]")
    await client.resume(chat)
    await lane_when(client, chat, lambda lane: lane.state == "idle")
    assert (await client.transcript(chat)).items[-1].text == "charged [7]"


async def test_held_messages_alone_are_idle_and_their_text_is_inert(run, client, chat):
    first = await hanging(client, chat)
    await client.send(chat, "\x1b[2J\x1b]0;title\x07\nforged line")
    await client.stop(chat)
    await client.resume(chat)
    await client.wait(first)
    status = run("status", chat)
    assert "main: idle, 1 held" in status
    assert "\\x1b[2J\\x1b]0;title\\x07 forged line" in status
    lane = json.loads(run("status", chat, "--json"))["lanes"]["main"]
    assert (lane["state"], lane["queued"], lane["held"]) == ("idle", 0, 1)
    (worker,) = (await client.overview()).workers
    everything = run("status", "--prefix", chat)
    assert f"{chat}  idle  1 held" in everything
    assert worker.name in everything


async def test_export_prints_every_item_on_a_line_of_its_own(run, client, chat):
    texts = [f"{number}\u2028\n🙂" for number in range(250)]
    for number, text in enumerate(texts):
        await client.push(chat, chat, str(number), text, wake=False)
    await client.wait(await client.send(chat, "read them"))
    run("reset", chat)
    items = [json.loads(line) for line in run("export", chat).splitlines()]
    assert [item["text"] for item in items[:250]] == texts
    assert [item["kind"] for item in items[250:]] == ["message", "reply", "reset"]


async def test_compact_and_rewind_change_the_history(run, client, chat):
    await client.wait(await client.send(chat, "one"))
    second = await client.wait(await client.send(chat, "two"))
    assert "position 5" in run("compact", chat, "They said one.", "--through", "2")
    run("rewind", chat, second.turn, "--text", "dos")
    await lane_when(client, chat, lambda lane: lane.state == "idle")
    kept = [i.text for i in (await client.transcript(chat)).items if i.text and not i.rewound]
    assert kept == ["one", "echo one", "They said one.", "dos", "echo dos"]


async def test_an_operator_takes_over_posts_and_hands_back(run, follow, server, client, chat):
    await client.wait(await client.send(chat, "hello"))
    assert "taken over by Sam" in run("take-over", chat, "--by", "Sam")
    assert "Sam has this" in server.run("take-over", chat, "--by", "Kim").stderr
    for id in "ab":
        await client.send(chat, id, id=id)
    assert "needs a person: operator" in run("status", "--attention", "operator", "--prefix", chat)
    assert "sent nowhere" in server.run("post", chat, "Hi.", "--through", "a").stderr
    follow(run("why", chat, "b"), "hand-back")
    assert [(await client.message(chat, id, wait=60)).reply for id in "ab"] == ["Hi.", "echo b"]
    assert "s for operator" in run("why", chat, "b")
    assert "Nothing is pending" in run("outbox", chat)


async def test_a_failed_turn_keeps_its_error_after_later_turns(run, follow, client, chat):
    await client.set_policy(chat, recovery="retry", max_attempts=1)
    for text in ("fail", "hello"):
        await client.wait(await client.send(chat, text, id=text))
    assert "secret cause" in run("why", chat, "fail")
    status = run("status", chat)
    assert "secret cause" in status
    follow(status, "dismiss")
    assert (await client.status(chat)).attention == []


def test_a_refusal_or_a_missing_server_is_one_line(server, chat):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        for args, cause in (
            (["resume", chat], "not_found"),
            (["status", "--url", nobody], "turnlane serve"),
            (["chat", "--url", nobody], "turnlane serve"),
            (["sned"], "--help"),
        ):
            ran = server.run(*args)
            (line,) = ran.stderr.splitlines()
            assert cause in line
            assert ran.returncode


def test_the_help_lists_every_command(run):
    names = "serve chat send status why export stop resume release send-now answer resolve reset"
    names += " rewind compact take-over post hand-back dismiss outbox"
    listed = [line.split()[0] for line in run("--help").partition("Commands:\n")[2].splitlines()]
    assert listed == f"{names} schedule unschedule cancel-job backup copy acp mcp".split()
