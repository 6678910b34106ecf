"""turnlane in front of an ACP agent, which is a real process."""

import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

from tests.acp.peers import DEADLINE_S, eventually, lane_once, notices, say, working
from tests.support.server import ROOT, Server
from turnlane import Inbox, Invalid, Policy, RecoveryRequired
from turnlane.agents.acp import adapt


async def test_each_lane_keeps_its_own_session_until_a_reset(start, scripted):
    async with start() as inbox:
        assert (await say(inbox, "one")).reply == "re: one"
        await say(inbox, "two", lane="other")
        await say(inbox, "quiet")
        await say(inbox, "three")
        await inbox.reset("c")
        await say(inbox, "four")
        assert await notices(inbox) == ["The agent has finished, and said nothing."]
    first, other, silent, again, after_reset = scripted.sessions
    assert first == silent == again
    assert len({first, other, after_reset}) == 3
    assert len(scripted.got("initialize")) == 1


async def test_a_session_is_loaded_after_a_restart_and_its_replay_is_not_shown(start, scripted):
    for text in ("one", "two"):
        async with start("load") as inbox:
            assert (await say(inbox, text)).reply == f"re: {text}"
            assert await notices(inbox) == []
    assert [params["sessionId"] for params in scripted.got("session/load")] == scripted.sessions[:1]
    assert len(set(scripted.sessions)) == 1


@pytest.mark.parametrize("flags", [(), ("load", "forget")], ids=["cannot load", "load fails"])
async def test_the_person_is_told_once_when_a_session_is_lost(start, scripted, flags):
    async with start(*flags) as inbox:
        await say(inbox, "one")
    async with start(*flags) as inbox:
        assert (await say(inbox, "two")).reply == "re: two"
        await say(inbox, "three")
        (notice,) = await notices(inbox)
    assert "could not load its earlier session" in notice
    assert scripted.sessions[0] != scripted.sessions[1] == scripted.sessions[2]


async def test_text_and_tool_calls_stream_and_junk_harms_nothing(start):
    async with start() as inbox, inbox.updates("c") as updates:
        sending, seen = asyncio.create_task(say(inbox, "tools")), []
        async for update in updates:
            seen.append(update)
            if update.type == "turn.completed":
                break
        message = await sending
    assert message.reply == "Looking.\n\nFound \ufffd it."
    assert "".join(each.text for each in seen if each.type == "turn.delta") == message.reply
    started, finished = (each.data for each in seen if each.type == "turn.activity")
    assert started == {"id": "1", "name": "Read", "state": "started", "input": {"path": "a.py"}}
    assert finished["state"] == "finished"
    assert finished["output"].endswith("(96,000 more characters)")


@pytest.mark.parametrize(("answer", "option"), [("Allow (2)", "always"), ("Reject", "reject")])
async def test_a_permission_request_is_a_question(start, answer, option):
    async with start() as inbox:
        message = await inbox.send("c", "permission")
        (question,) = (await lane_once(inbox, "c", lambda lane: lane.state == "asking")).questions
        assert question.options == ["Allow", "Allow (2)", "Reject"]
        assert question.text.endswith('Run\n\n````\n{\n  "command": "rm ```x```"\n}\n````')
        await inbox.answer("c", question.id, answer)
        assert (await inbox.wait(message, DEADLINE_S)).reply == option


async def test_a_permission_request_that_nobody_answers_is_rejected(start):
    async with start() as inbox:
        await say(inbox, "warm up")
        await inbox.set_policy("c", turn_timeout=2)
        assert (await say(inbox, "permission")).reply == "reject"


async def test_a_question_that_the_agent_abandons_does_not_hold_its_turn(start):
    async with start() as inbox:
        assert (await say(inbox, "abandon")).state == "answered"


async def test_stop_cancels_the_prompt_and_its_permission_request(start, scripted):
    async with start() as inbox:
        await inbox.send("c", "permission")
        await lane_once(inbox, "c", lambda lane: lane.state == "asking")
        lane = (await inbox.stop("c")).lanes["main"]
    assert (lane.state, lane.questions) == ("interrupted", [])
    assert [each.get("method") or each["result"] for each in scripted.messages[-2:]] == [
        "session/cancel",
        {"outcome": {"outcome": "cancelled"}},
    ]


async def test_resume_asks_the_agent_to_go_on_and_keeps_what_it_said(start, scripted):
    async with start() as inbox:
        message = await working(inbox)
        await inbox.stop("c")
        await inbox.resume("c")
        reply = (await inbox.wait(message, DEADLINE_S)).reply
    assert scripted.prompts[0] == "wait"
    assert "Go on from where you stopped" in scripted.prompts[1]
    assert reply == f"Working.\n\nre: {scripted.prompts[1]}"
    assert len(set(scripted.sessions)) == 1


async def test_a_stop_before_the_first_update_blocks_nothing_and_keeps_the_session(start, scripted):
    async with start() as inbox:
        await inbox.send("c", "think")
        await eventually(lambda: scripted.prompts)
        assert (await inbox.stop("c")).lanes["main"].state == "interrupted"
        assert (await say(inbox, "next")).reply == "re: next"
    assert len(set(scripted.sessions)) == 1


async def test_an_agent_that_ignores_a_cancel_is_ended(start, scripted):
    async with start("load", cancel_timeout=0.2) as inbox:
        await working(inbox, "deaf")
        await inbox.stop("c")
        with pytest.raises(ProcessLookupError):
            os.kill(scripted.messages[0]["pid"], 0)
        assert (await say(inbox, "next")).reply == "re: next"
    assert len(set(scripted.sessions)) == 1


async def test_an_ignored_cancel_does_not_cut_another_lanes_turn(start, scripted):
    async with start(cancel_timeout=0.2) as inbox:
        await working(inbox, conversation="other")
        await working(inbox, "deaf")
        await inbox.stop("c")
        assert (await say(inbox, "next")).reply == "re: next"
        assert "started a new one" in (await notices(inbox))[0]
        assert (await inbox.status("other")).lanes["main"].state == "running"
        await inbox.stop("other")
    assert len(set(scripted.sessions)) == 3


async def test_a_death_before_any_update_blocks_the_lane_and_names_the_cause(start, scripted):
    async with start("load") as inbox:
        message = await say(inbox, "crash")
        lane = (await inbox.status("c")).lanes["main"]
        assert (lane.state, lane.uncertain[0].input) == ("blocked", {"text": "crash"})
        assert "exited with status 3" in lane.turn.error
        assert "out of memory" in lane.turn.error
        with pytest.raises(RecoveryRequired):
            await inbox.send("c", "more")
        await inbox.resolve("c", lane.uncertain[0].id, "done")
        await inbox.resume("c")
        assert (await inbox.wait(message, DEADLINE_S)).state == "answered"
    assert "Go on" in scripted.prompts[1]
    assert scripted.prompts.count("crash") == 1


async def test_a_death_in_mid_turn_is_seen_though_a_child_keeps_the_pipes_open(start, scripted):
    async with start("load", policy=Policy("unattended", window=0)) as inbox:
        reply = (await say(inbox, "orphan")).reply
    assert reply.startswith("Working.\n\nre: You were interrupted")
    assert len(scripted.got("initialize")) == 2
    assert len(set(scripted.sessions)) == 1


async def test_an_unattended_prompt_that_may_have_arrived_is_not_sent_again(start, scripted):
    async with start("load", policy=Policy("unattended", window=0)) as inbox:
        assert (await say(inbox, "crash")).state == "unanswered"
        assert (await inbox.status("c")).lanes["main"].turn.state == "failed"
        assert (await say(inbox, "next")).reply == "re: next"
    assert scripted.prompts == ["crash", "next"]


async def test_a_refused_prompt_says_why_and_resume_sends_it_again(start, scripted):
    async with start() as inbox:
        message = await say(inbox, "refuse")
        lane = (await inbox.status("c")).lanes["main"]
        assert lane.state == "interrupted"
        assert "Authentication required. Sign in" in lane.turn.error
        await inbox.resume("c")
        await inbox.wait(message, DEADLINE_S)
    assert scripted.prompts == ["refuse", "refuse"]


async def test_the_person_is_told_when_the_agent_stops_early(start):
    async with start() as inbox:
        await say(inbox, "long")
        assert await notices(inbox) == ["The agent stopped at its limit of tokens."]


@pytest.mark.parametrize(
    ("outcome", "later_prompts"),
    [("injected", []), ("promptRequired", ["more"]), ("startedNewTurn", ["You were interrupted"])],
)
async def test_a_folded_message_reaches_the_agent_once_in_the_same_turn(
    start, scripted, outcome, later_prompts
):
    async with start(f"steer={outcome}") as inbox:
        first = await working(inbox)
        second = await say(inbox, "more", mode="fold")
        assert (second.state, second.turn) == ("answered", (await inbox.wait(first)).turn)
    (steering,) = scripted.got("_session/steering")
    assert steering["prompt"] == [{"type": "text", "text": "more"}]
    assert steering["_meta"] == {"steering": {"idleBehavior": "promptRequired"}}
    assert [text[:20] for text in scripted.prompts[1:]] == later_prompts


async def test_resume_does_not_repeat_a_folded_message(start, scripted):
    async with start("steer=injected") as inbox:
        message = await working(inbox)
        async with inbox.updates("c") as updates:
            await inbox.send("c", "and wait", mode="fold")
            async for update in updates:
                if update.type == "step.finished":
                    break
        await inbox.stop("c")
        await inbox.resume("c")
        assert (await inbox.wait(message, DEADLINE_S)).state == "answered"
    assert len(scripted.got("_session/steering")) == 1
    assert "wait" not in scripted.prompts[1]


async def test_without_steering_a_message_waits_for_the_next_turn(start, scripted):
    async with start() as inbox:
        await working(inbox)
        second = await inbox.send("c", "more", mode="fold")
        await inbox.stop("c", queue="keep")
        assert (await inbox.wait(second, DEADLINE_S)).reply == "re: more"
    assert scripted.got("_session/steering") == []


@pytest.mark.parametrize("flags", [("images",), ()])
async def test_an_image_is_passed_on_only_where_it_is_taken(start, scripted, flags):
    async with start(*flags) as inbox:
        image = {"media_type": "image/png", "name": "a.png", "data": b"png"}
        await say(inbox, "look", attachments=[image])
    text, *images = scripted.got("session/prompt")[0]["prompt"]
    assert "a.png" in text["text"]
    assert images == [{"type": "image", "data": "cG5n", "mimeType": "image/png"}] * len(flags)


async def test_the_agent_has_the_environment_but_not_the_servers_token(start, monkeypatch):
    monkeypatch.setenv("TURNLANE_TOKEN", "secret")
    monkeypatch.setenv("MODEL_KEY", "key")
    async with start(env={"EXTRA": "1"}) as inbox:
        names = (await say(inbox, "environment")).reply.split()
    assert {"MODEL_KEY", "EXTRA", "TURNLANE_TOKEN"} & set(names) == {"MODEL_KEY", "EXTRA"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [("", "is empty"), ("no-such-agent --acp", "no program 'no-such-agent'"), ("a 'b", "quotes")],
)
def test_a_wrong_command_is_refused_at_once(command, cause):
    with pytest.raises(Invalid, match=cause):
        adapt(command)


@pytest.mark.parametrize("problem", ["exits", "version"])
async def test_a_failed_handshake_names_its_cause_and_blocks_nothing(scripted, tmp_path, problem):
    command, cause = {
        "exits": ([sys.executable, "-c", "exit('unknown option')"], "printed: unknown option"),
        "version": (scripted.command("version=9"), "speaks version 9"),
    }[problem]
    async with adapt(command) as agent, Inbox(tmp_path / "db", agent, policy="attended") as inbox:
        await say(inbox, "hello")
        lane = (await inbox.status("c")).lanes["main"]
    assert lane.state == "interrupted"
    assert cause in lane.turn.error


@pytest.mark.parametrize("flags", [("load",), ()], ids=["loads", "cannot load"])
async def test_after_a_kill_resume_goes_on(scripted, tmp_path, flags):
    with Server(tmp_path, "--acp-agent", scripted.command(*flags)) as server:
        client = server.client()
        message = await working(client, "please wait")
        await client.send("c", "later")
        lane = (await server.restart().client().status("c")).lanes["main"]
        assert (lane.state, lane.held) == ("interrupted", 1)
        await client.resume("c")
        assert (await client.wait(message, DEADLINE_S)).reply.startswith("Working.\n\nre: ")
        assert len(await notices(client)) == (0 if flags else 1)
        assert server.terminate() == 0
    assert scripted.prompts[1].startswith("You were interrupted")
    assert (scripted.sessions[0] == scripted.sessions[1]) == bool(flags)
    # Only a new session, which knows nothing, is shown the request again.
    assert ("please wait" in scripted.prompts[1]) == (not flags)
    with pytest.raises(ProcessLookupError):
        os.kill(scripted.messages[-1]["pid"], 0)


async def test_the_manuals_example_runs(scripted, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/acp.md").read_text(), re.DOTALL)
    code = code.replace('"opencode acp"', repr(scripted.command()))
    example = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
    )
    assert (await example.communicate())[0] == b"re: Fix the failing test.\n"
    assert Path(scripted.got("session/new")[0]["cwd"]) == tmp_path.resolve() / "checkouts/shop"
