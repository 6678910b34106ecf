"""After the server dies in mid-turn, what the page shows and what its controls then do."""

import pytest
from playwright.sync_api import expect

from tests.console.driving import Backend, Tab, crash

pytestmark = pytest.mark.chromium

COUNT_NOTES = """() => {
  window.notes = 0;
  const start = OscillatorNode.prototype.start;
  OscillatorNode.prototype.start = function (when) { window.notes++; start.call(this, when); };
}"""


def interrupt(server: Backend, tab: Tab, *queued: str, sigterm: bool = False) -> None:
    tab.write("work")
    expect(tab.streaming).to_have_text("So far 🙂 so good.")
    tab.write(*queued)
    tab.until(lambda: server.lane()["turn"]["partial"])
    crash(server, tab, sigterm=sigterm)
    expect(tab.state).to_have_text("Interrupted")


@pytest.mark.parametrize("sigterm", [False, True], ids=["kill", "sigterm"])
def test_a_restart_shows_the_partial_output_and_holds_the_queue(server, tab, sigterm):
    interrupt(server, tab, "first", "second", sigterm=sigterm)

    panel = tab.region("Turn interrupted")
    expect(panel).to_contain_text("The server restarted.")
    expect(panel.locator(".prose")).to_have_text("So far 🙂 so good.")
    expect(tab.streaming).to_have_count(0)
    expect(tab.region("Queue 2/16")).to_be_visible()
    expect(tab.queued).to_have_text(["first", "second"])
    expect(tab.cards.locator("strong")).to_have_text(["Held", "Held"])
    expect(tab.rows.locator(".chip")).to_have_text(["2 held"])
    assert not tab.moves()
    assert server.journal == ["read work"]


def test_resume_finishes_the_request_alone_and_held_messages_look_idle(server, tab):
    interrupt(server, tab, "first", "unwanted", "second")
    tab.press("Discard", on="unwanted")
    tab.button("Sound when work is done").click()
    tab.button("Resume").click()
    expect(tab.streaming).to_have_text("So far 🙂 so good.")
    tab.page.wait_for_timeout(1600)  # The switch played the sound, and two are never that close.
    tab.page.evaluate(COUNT_NOTES)
    server.open("middle", "end")

    expect(tab.replies).to_have_text(["Done: work"])
    expect(tab.queued).to_have_text(["first", "second"])
    expect(tab.state).to_have_text("Idle")
    expect(tab.rows.locator(".row-state > *")).to_have_text(["Idle", "2 held"])
    expect(tab.button("Stop")).to_have_count(0)
    tab.until(lambda: tab.page.evaluate("notes") == 2)
    tab.page.get_by_role("link", name="Board").click()
    expect(tab.region("Idle").get_by_role("link")).to_contain_text(["2 held"])
    expect(tab.region("Working").get_by_role("link")).to_have_count(0)
    assert not tab.moves()
    assert server.journal == ["read work", "read work"]


def test_of_two_resumes_one_works_and_the_other_is_told(server, tab, new_tab):
    interrupt(server, tab, "first")
    other, caught = new_tab().open(), []
    other.page.route("**/resume", lambda route: caught.append(route))
    other.button("Resume").click()
    tab.button("Resume").dblclick()
    expect(tab.state).to_have_text("Running")
    caught[0].continue_()

    expect(other.page.get_by_role("alert")).to_have_text("That turn can no longer be resumed.")
    expect(other.state).to_have_text("Running")
    assert server.lane()["turn"]["attempt"] == 2


def test_resume_is_not_offered_while_a_ready_message_waits(server, tab):
    interrupt(server, tab, "first")
    server.call("PATCH", "conversations/c/policy", window=600, max_wait=600)
    tab.write("new")

    expect(tab.state).to_have_text("Waiting")
    expect(tab.cards.filter(has_text="new")).to_contain_text("Waiting for more to arrive")
    expect(tab.button("Resume")).to_have_count(0)


def test_resume_is_offered_again_after_each_further_restart(server, tab):
    interrupt(server, tab, "first", "second")
    tab.button("Resume").click()
    expect(tab.state).to_have_text("Running")
    crash(server, tab)
    seq = server.status()["seq"]
    crash(server, tab)

    expect(tab.button("Resume")).to_be_visible()
    expect(tab.queued).to_have_text(["first", "second"])
    expect(tab.said).to_have_text(["work"])
    assert server.status()["seq"] == seq


def test_held_messages_start_only_by_send_now_or_release(server, tab):
    interrupt(server, tab, "first", "second", "third")
    tab.write("new")
    expect(tab.replies).to_have_text(["Done: new"])
    expect(tab.state).to_have_text("Idle")
    expect(tab.queued).to_have_text(["first", "second", "third"])
    expect(tab.page.locator("[data-kind=partial] .prose")).to_have_text(["So far 🙂 so good."])

    tab.press("Send now", on="second")
    expect(tab.replies).to_have_text(["Done: new", "Done: second"])
    expect(tab.state).to_have_text("Idle")
    expect(tab.queued).to_have_text(["first", "third"])

    tab.button("Release").click()
    expect(tab.replies).to_have_count(4)
    assert server.journal == ["read work", "read new", "read second", "read first", "read third"]
