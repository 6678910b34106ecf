"""Jobs, timers and questions that outlast the server."""

import pytest
from playwright.sync_api import expect

from tests.console.driving import crash

pytestmark = pytest.mark.chromium


def test_a_jobs_approval_is_answered_on_its_parent_after_a_kill(server, tab):
    tab.write("delegate approve")
    question = tab.region("An operator must answer")
    expect(question).to_contain_text('"order": "A-1"')
    crash(server, tab)
    expect(tab.state).to_have_text("Awaiting a job")
    tab.button("Yes", question).click()
    tab.button("Resume").click()
    expect(tab.replies).to_have_text(["Joined completed."])


def test_an_interrupted_job_is_resumed_from_its_parent(tab):
    tab.write("delegate fail")
    tab.button("Resume", tab.region("Jobs and timers")).click()
    expect(tab.replies).to_have_text(["Joined completed."])


def test_a_job_and_a_timer_are_cancelled(server, tab):
    tab.write("delegate work")
    listed = tab.region("Jobs and timers")
    expect(listed).to_contain_text("0 9 * * MON-FRI UTC")
    expect(tab.button("Stop")).to_be_visible()
    tab.button("Cancel the job").click()
    expect(tab.replies).to_have_text(["Joined cancelled."])
    tab.button("Cancel the timer").click()
    expect(listed).to_have_count(0)
    assert server.status()["timers"] == []


def test_an_unknown_agent_is_refused_in_the_policy(tab):
    tab.write("hello")
    tab.choose("Policy")
    tab.dialog.get_by_label("Named agent").fill("nobody")
    tab.button("Save").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("nobody")
