"""Timers, jobs and their questions, through the client commands and the chat."""

import shlex

from tests.http.watching import SCRIPTED, lane_when
from tests.support.server import Server
from tests.workers.fleet import until


async def job_in(client, chat, state):
    async def look():
        return [job for job in (await client.status(chat)).jobs if job.state == state]

    return (await until(look))[0]


def test_a_timer_is_set_shown_and_cancelled(server, chat):
    rule = ("--cron", "0 9 * * MON", "--timezone", "Asia/Tokyo")
    shown = server.run("schedule", chat, "standup", "Stand\x1b up.", *rule).stdout
    assert 'timer standup "Stand' in shown and "by the rule 0 9 * * MON in Asia/Tokyo" in shown
    assert "\x1b" not in shown
    assert "standup" not in server.run("unschedule", chat, "standup").stdout
    refused = server.run("schedule", chat, "t", "T.", "--at", "2030-01-01T09:00")
    assert (refused.returncode, "has no time zone" in refused.stderr) == (1, True)


async def test_why_follows_a_join_to_the_job_and_offers_what_moves_it(server, client, chat):
    message = await client.send(chat, "join fail")
    job = await job_in(client, chat, "interrupted")
    why = server.run("why", chat, message.id).stdout
    assert "Lane main is joining." in why and "job errand: interrupted" in why
    (offered,) = [line for line in why.splitlines() if "turnlane resume" in line]
    assert server.run(*shlex.split(offered, comments=True)[1:]).returncode == 0
    assert "errand" not in server.run("cancel-job", chat, job.id).stdout
    assert (await client.wait(message)).reply == "cancelled: "


async def test_an_operators_question_is_marked_and_its_answer_is_signed(server, client, chat):
    await client.send(chat, "approve")
    (question,) = (await lane_when(client, chat, lambda lane: lane.questions)).questions
    assert f"question {question.id} for an operator" in server.run("status", chat).stdout
    server.run("answer", chat, question.id, "fine", "--by", "ann")
    assert (await client.turns(chat)).items[0].questions[0].by == "ann"


async def test_the_chat_stays_for_a_job_and_plain_text_does_not_answer_it(server, client, chat):
    assert "event from job> echo brief" in server.run("chat", chat, input="spawn brief\n").stdout
    shown = server.run("chat", chat, input="spawn ask\n").stdout
    assert "job errand: asking" in shown and "/answer yes" in shown
    assert "agent> echo yes" in server.run("chat", chat, input="yes\n").stdout
    assert "event from job> chose yes" in server.run("chat", chat, input="/answer YES\n").stdout
    await client.schedule(chat, "tea", "Tea.", after=3600)
    assert "Cancelled: tea" in server.run("chat", chat, input="/cancel tea\n").stdout
    assert (await client.status(chat)).timers == []


async def test_why_names_the_agent_that_no_worker_has(tmp_path):
    config = tmp_path / "turnlane.toml"
    config.write_text('[agents]\nbilling = "tests.http.agents:scripted"')
    with Server(tmp_path, *SCRIPTED) as server:
        assert "billing" in server.run("status").stdout
        async with server.client() as client:
            await client.set_policy("c", agent="billing")
        config.unlink()
        server.restart().run("send", "c", "hi", "--id", "m")
        assert "No worker has the agent 'billing'." in server.run("why", "c", "m").stdout
