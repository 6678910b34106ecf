"""A step in flight is healthy, and only one whose fate is unknown asks for a person."""

import pytest
from playwright.sync_api import expect

from tests.console.driving import Backend, Tab, crash

pytestmark = pytest.mark.chromium

PANEL = "A step’s outcome is uncertain"


def enter_step(server: Backend, tab: Tab) -> None:
    tab.write("hand over")
    tab.until(lambda: "provider" in server.journal)


def block(server: Backend, tab: Tab) -> None:
    enter_step(server, tab)
    tab.button("Stop").click()
    expect(tab.state).to_have_text("Blocked")


def test_a_follow_up_to_feedback_in_flight_is_simply_queued(server, tab):
    enter_step(server, tab)
    caught = []
    tab.page.route("**/messages", lambda route: caught.append(route))
    tab.composer.fill("follow-up")
    tab.composer.press("Enter")
    tab.until(lambda: caught)
    tab.composer.press_sequentially("typed since")
    expect(tab.composer).to_have_value("follow-uptyped since")
    caught[0].continue_()

    expect(tab.composer).to_have_value("typed since")
    expect(tab.queued).to_have_text(["follow-up"])
    expect(tab.cards).to_contain_text("Waiting for the turn ahead")
    expect(tab.state).to_have_text("Running")
    expect(tab.page.locator(".panel")).to_have_count(0)

    server.open("provider")
    expect(tab.replies).to_have_text(["Handed over.", "Receipt r-1.", "Done: follow-up"])
    assert server.journal[1:] == ["read results", "prepare", "provider", "read follow-up"]


@pytest.mark.parametrize("cut", ["error", "stop", "kill"])
def test_a_step_that_is_cut_blocks_the_lane_and_holds_the_follow_up(server, tab, cut):
    enter_step(server, tab)
    tab.write("follow-up")
    if cut == "error":
        server.open("broken", "provider")
    elif cut == "stop":
        tab.button("Stop").click()
    else:
        crash(server, tab)

    expect(tab.state).to_have_text("Blocked")
    expect(tab.region(PANEL).locator("code")).to_have_text("provider")
    expect(tab.region(PANEL)).to_contain_text('"amount": 5')
    expect(tab.cards.locator("strong")).to_have_text(["Held"])
    for absent in ("Resume", "Release", "Send now"):
        expect(tab.button(absent)).to_have_count(0)
    assert server.journal.count("provider") == 1


def test_a_blocked_lane_refuses_sends_while_another_runs_the_same_step(server, tab):
    block(server, tab)
    server.send("hand over", lane="ada")
    tab.until(lambda: server.journal.count("provider") == 2)
    tab.composer.fill("refused")
    tab.composer.press("Enter")
    expect(tab.page.get_by_role("alert")).to_have_text("Resolve the uncertain step first.")
    expect(tab.composer).to_have_value("refused")

    tab.page.get_by_role("button", name="ada Running").click()
    expect(tab.region(PANEL)).to_have_count(0)
    tab.write("welcome")
    expect(tab.queued).to_have_text(["welcome"])
    expect(tab.rows.locator(".state")).to_have_text(["Blocked"])


def test_resolved_as_done_resume_goes_on_with_the_given_result(server, tab):
    block(server, tab)
    result = tab.region(PANEL).get_by_role("textbox")
    result.fill("by hand")
    tab.button("Done").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("must be JSON")
    result.fill('"by hand"')
    tab.button("Done").click()
    tab.button("Resume").click()

    expect(tab.replies.last).to_have_text("Receipt by hand.")
    assert server.journal.count("provider") == 1


def test_resolved_as_not_done_the_step_runs_once_more(server, tab):
    block(server, tab)
    server.open("provider")
    tab.button("Not done").click()
    tab.button("Resume").click()

    expect(tab.replies.last).to_have_text("Receipt r-1.")
    assert (server.journal.count("prepare"), server.journal.count("provider")) == (1, 2)


def test_resolved_as_unknown_the_turn_fails_and_the_lane_goes_on(server, tab):
    block(server, tab)
    tab.button("Unknown").click()
    expect(tab.region("Turn failed")).to_be_visible()
    expect(tab.button("Resume")).to_have_count(0)

    tab.write("again")
    expect(tab.replies.last).to_have_text("Done: again")
    assert server.journal.count("provider") == 1
