"""The habits of real ACP agents, which the protocol leaves open."""

from pathlib import Path

import pytest

from tests.acp.peers import DEADLINE_S, notices, say, working
from tests.support.server import Server
from turnlane import Policy


async def lane(inbox):
    return (await inbox.status("c")).lanes["main"]


def is_alive(pid):
    """One whose parent was killed may be left unreaped."""
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


async def test_an_agent_that_would_work_on_is_ended_with_a_killed_server(scripted, tmp_path):
    with Server(tmp_path, "--acp-agent", scripted.command("load", "stubborn")) as server:
        await working(server.client(), "deaf")
        assert is_alive(pid := scripted.messages[-1]["pid"])
        server.restart()
        assert not is_alive(pid)


async def test_a_session_that_loads_and_is_not_there_is_replaced(start, scripted):
    async with start("load") as inbox:
        await say(inbox, "one")
    async with start("load", "hollow") as inbox:
        assert [(await say(inbox, text)).reply for text in "ab"] == ["re: a", "re: b"]
        assert ["could not load" in notice for notice in await notices(inbox)] == [True]
    first, refused, new, again = scripted.sessions
    assert first == refused != new == again


async def test_a_rewind_starts_a_new_session_and_a_summary_does_not(start, scripted):
    async with start() as inbox:
        await say(inbox, "one")
        await inbox.compact("c", "So far.", (await inbox.transcript("c")).items[-1].position)
        second = await say(inbox, "two")
        await inbox.rewind("c", second.turn)
        await say(inbox, "three")
    first, after_summary, after_rewind = scripted.sessions
    assert first == after_summary != after_rewind


async def test_a_command_is_a_prompt_of_its_own_with_nothing_before_it(start, scripted):
    policy = Policy("attended", drain="all", when_busy="fold")
    async with start("steer=injected", policy=policy) as inbox:
        await working(inbox)
        await inbox.send("c", "/compact now", sender="Ann", meta={"reply_to": {"text": "x"}})
        await inbox.send("c", "/etc/hosts is wrong", sender="Ann")
        last = await inbox.send("c", "/review", sender="Ann")
        await inbox.stop("c", queue="keep")
        await inbox.wait(last, DEADLINE_S)
    labelled = '[Message from "Ann"]\n/etc/hosts is wrong'
    assert scripted.prompts == ["wait", "/compact now", labelled, "/review"]
    assert scripted.got("_session/steering") == []


@pytest.mark.parametrize(
    ("text", "reply"), [("late", "The last words."), ("twice", "One answer.\n\nAnother.")]
)
async def test_the_reply_is_whole_and_its_answers_are_apart(start, text, reply):
    async with start() as inbox:
        assert (await say(inbox, text)).reply == reply
        usage = (await lane(inbox)).turn.usage
    assert (usage.input_tokens, usage.output_tokens) == (7, 2)


@pytest.mark.parametrize("way", ["older", "newer"])
async def test_the_person_is_told_of_a_mode_that_nobody_chose(start, way):
    async with start(f"modes={way}") as inbox:
        assert [(await say(inbox, "mode")).reply for _ in range(2)] == ["auto"] * 2
        assert await notices(inbox) == ["The agent is in its mode 'auto' (Asks for nothing)."]


@pytest.mark.parametrize("way", ["older", "newer"])
async def test_a_mode_is_set_again_after_a_restart_and_leaving_it_is_shown(start, way):
    for _ in range(2):
        async with start("load", f"modes={way}", mode="careful") as inbox:
            assert (await say(inbox, "mode")).reply == "careful"
            assert await notices(inbox) == []
    async with start("load", f"modes={way}", mode="careful") as inbox:
        await say(inbox, "loosen")
        assert ["'auto'" in notice for notice in await notices(inbox)] == [True]


@pytest.mark.parametrize(("flag", "offered"), [("modes=newer", "auto, careful"), ("load", "none")])
async def test_no_prompt_is_sent_in_another_mode_than_the_one_chosen(
    start, scripted, flag, offered
):
    async with start(flag, mode="safe") as inbox:
        await say(inbox, "hi")
        assert f"no mode 'safe'. It offers {offered}." in (await lane(inbox)).turn.error
    assert scripted.prompts == []


@pytest.mark.parametrize(("ways", "auth"), [("key", None), ("browser,key", "key")])
async def test_an_agent_is_signed_in_and_keeps_its_session(start, scripted, ways, auth):
    for text in "ab":
        async with start("load", f"auth={ways}", auth=auth) as inbox:
            assert (await say(inbox, text)).reply == f"re: {text}"
    assert len(set(scripted.sessions)) == 1


async def test_no_way_to_sign_in_is_chosen_on_a_guess(start, scripted):
    async with start("auth=browser,key") as inbox:
        await say(inbox, "hi")
        assert "one of its ways: browser, key" in (await lane(inbox)).turn.error
    assert scripted.got("authenticate") == []


async def test_an_error_that_was_said_aloud_is_not_in_the_resumed_reply(start):
    async with start() as inbox:
        message = await say(inbox, "overloaded")
        assert "API Error: 529" in (await lane(inbox)).turn.error
        await inbox.resume("c")
        reply = (await inbox.wait(message, DEADLINE_S)).reply
    assert reply.startswith("So far.\n\nre: You were interrupted")


@pytest.mark.parametrize(("text", "again"), [("kept", "You were"), ("dropped", "dropped")])
async def test_after_an_error_a_prompt_is_sent_again_unless_the_agent_kept_it(
    start, scripted, text, again
):
    async with start("load") as inbox:
        message = await say(inbox, text)
        assert "overloaded" in (await lane(inbox)).turn.error
        await inbox.resume("c")
        await inbox.wait(message, DEADLINE_S)
    assert scripted.prompts[1].startswith(again)


async def test_plans_and_diffs_are_shown(start):
    async with start() as inbox, inbox.updates("c") as updates:
        await inbox.send("c", "edit")
        shown = {}
        async for update in updates:
            if update.type == "turn.activity" and update.data["state"] == "finished":
                shown[update.data["name"]] = update.data["output"].splitlines()
            if len(shown) == 2:
                break
    assert shown == {
        "Plan": ["[x] Read", "[>] Edit", "[ ] Test"],
        "Edit": ["--- a.py", "+++ a.py", "@@ -1,2 +1,2 @@", " a", "-b", "+c"],
    }


async def test_resume_goes_on_with_a_cut_prompt_before_the_command_behind_it(start, scripted):
    async with start(policy=Policy("attended", drain="all", window=0.3)) as inbox:
        first = await inbox.send("c", "wait")
        await working(inbox, "/review")
        await inbox.stop("c")
        await inbox.resume("c")
        await inbox.wait(first, DEADLINE_S)
    assert [prompt[:8] for prompt in scripted.prompts] == ["wait", "You were", "/review"]


async def test_a_rewind_leaves_the_session_of_a_lane_that_it_does_not_reach(start, scripted):
    async with start() as inbox:
        await say(inbox, "one", lane="ann")
        await inbox.rewind("c", (await say(inbox, "two", lane="bob")).turn)
        await say(inbox, "three", lane="ann")
    assert scripted.sessions[0] == scripted.sessions[2]


async def test_the_agent_is_told_once_what_was_said_during_a_takeover(start, scripted):
    async with start() as inbox:
        await say(inbox, "one")
        await inbox.take_over("c")
        await inbox.send("c", "Is it done?", id="m")
        await inbox.post("c", "Nearly.", sender="Sam", through="m")
        await inbox.hand_back("c")
        for text in ("two", "three"):
            await say(inbox, text)
    assert [word in scripted.prompts[1] for word in ("Is it done?", "Sam", "Nearly.")] == [True] * 3
    assert scripted.prompts[2] == "three"
