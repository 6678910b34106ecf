"""The queue's cards, the conversation's controls, and what the transcript and timeline show."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.chromium


def test_a_newcomer_sees_the_queue_at_work_after_one_click(unstarted, new_tab):
    unstarted.args = []
    unstarted.start()
    tab = new_tab().open(None)
    tab.button("Try it with three messages").click()

    expect(tab.said.first).to_have_text("Plan a weekend in Lisbon.")
    expect(tab.queued.last).to_have_text("What should we pack?")
    expect(tab.streaming).to_contain_text("demo agent")


def test_cards_are_edited_moved_and_discarded_into_the_composer(server, tab):
    tab.write("work", "one", "two", "three")
    tab.press("Move up", on="three")
    expect(tab.queued).to_have_text(["one", "three", "two"])
    tab.press("Move down", on="one")
    expect(tab.queued).to_have_text(["three", "one", "two"])
    tab.press("Edit", on="one")
    tab.cards.get_by_role("textbox").fill("uno")
    tab.button("Save").click()
    expect(tab.queued).to_have_text(["three", "uno", "two"])

    tab.composer.fill("half written")
    tab.press("Discard", on="two")
    expect(tab.button("Put the text in the composer")).to_be_visible()
    tab.look()
    tab.button("Put the text in the composer").click()
    expect(tab.composer).to_have_value("half written\n\ntwo")
    assert server.unread() == ["three", "uno"]


def test_an_error_is_shown_with_its_partial_output_and_resumed(tab):
    tab.write("fail")
    panel = tab.region("Turn interrupted")
    for part in ("The agent raised an error.", "The model is on fire", "So far 🙂 so good."):
        expect(panel).to_contain_text(part)
    tab.button("Resume").click()
    expect(tab.replies).to_have_text(["Done: fail"])
    expect(panel).to_have_count(0)


def test_a_pending_retry_says_when_and_can_be_stopped(tab):
    tab.write("limited", "behind")
    expect(tab.transcript).to_contain_text("It runs again at")
    expect(tab.cards).to_contain_text("Waiting for a retry")
    tab.button("Stop").click()
    expect(tab.region("Turn interrupted")).to_contain_text("A person stopped it.")
    expect(tab.cards.locator("strong")).to_have_text("Held")


def test_questions_are_answered_by_an_option_or_by_free_text(server, tab):
    tab.write("choose", "name")
    expect(tab.page).to_have_title("(1) c · turnlane")
    tab.button("No").click()
    tab.page.get_by_role("textbox", name="Your answer").fill("Tram 28")
    tab.button("Answer").click()
    expect(tab.replies).to_have_text(["Chose No.", "Named Tram 28."])


def test_follow_and_the_policy_change_what_the_server_does(server, tab):
    tab.button("New conversation").click()
    tab.dialog.get_by_role("textbox").fill("c")
    tab.button("Create").click()
    follow = tab.page.get_by_role("switch", name="Follow")
    follow.click()
    expect(follow).not_to_be_checked()
    tab.write("hand over")
    expect(tab.cards).to_contain_text("Rides with the next turn")

    tab.choose("Policy")
    tab.button("Unattended").click()
    expect(tab.dialog.get_by_label("Queue capacity")).to_have_value("1000")
    tab.dialog.get_by_label("Queue capacity").fill("3")
    tab.dialog.get_by_label("Turn timeout").fill("")
    tab.dialog.get_by_label("During the window").select_option("true")
    tab.button("Save").click()
    expect(tab.dialog).to_have_count(0)
    policy = server.status()["policy"]
    assert (policy["when_busy"], policy["capacity"], policy["turn_timeout"]) == ("fold", 3, None)
    assert policy["head_start"] is True
    expect(tab.page.get_by_role("radio", name="Fold in")).to_be_checked()


def test_reset_keeps_the_transcript_and_delete_asks_first(server, tab, new_tab):
    tab.write("hello")
    expect(tab.replies).to_have_count(1)
    tab.choose("Reset")
    tab.button("Reset", tab.dialog).click()
    expect(tab.transcript).to_contain_text(re.compile("Done: hello.*History starts afresh", re.S))

    tab.write("work", "one", "two")
    other = new_tab().open()
    tab.choose("Delete")
    expect(tab.dialog).to_contain_text("would be erased: 2")
    tab.button("Cancel").click()
    assert server.unread() == ["one", "two"]
    tab.choose("Delete")
    tab.button("Delete", tab.dialog).click()
    expect(tab.rows).to_have_count(0)
    expect(other.transcript).to_contain_text("No conversation has this id.")
    other.write("anew")
    expect(other.page.locator(".item .prose")).to_have_text(["anew", "Done: anew"])


def test_tools_events_and_markdown_are_in_the_transcript_after_a_reload(server, tab):
    event = {"id": "e", "conversation": "c", "text": "a.py changed", "wake": False}
    tab.write("tools `code`")
    expect(tab.page.locator(".tool summary")).to_have_text("search running")
    server.call("POST", "sources/editor/events", **event)
    expect(tab.cards).to_contain_text(re.compile("a.py changed.*editor.*Rides", re.S))
    server.open("end")
    tab.write("next")
    expect(tab.replies).to_have_count(2)
    tab.page.reload()

    expect(tab.replies.first.locator("code")).to_have_text("code")
    expect(tab.page.locator(".item[data-kind=event]")).to_contain_text("a.py changed")
    tab.page.get_by_text("search finished").click()
    expect(tab.page.locator(".tool pre")).to_contain_text(["trams", "line 28"])


def test_the_timeline_says_what_each_message_waited_for_and_who_read_it(server, tab):
    server.send("work", "patient", "dropped")
    tab.press("Discard", on="dropped")
    expect(tab.cards).to_have_count(1)
    server.open("middle", "end")
    expect(tab.replies).to_have_count(2)
    tab.page.reload()
    tab.button("Timeline").click()

    moments = tab.region("Timeline").get_by_role("listitem")
    arrival = moments.filter(has_text="patient")
    expect(arrival).to_contain_text(re.compile("Message arrived.*the turn ahead.*Read by", re.S))
    expect(arrival).to_contain_text(f"Read by turn {server.lane()['turn']['id']} after")
    expect(moments.filter(has_text="dropped").locator("strong")).to_have_text(
        ["Message discarded", "Message arrived"]
    )


def test_the_timeline_begins_at_the_oldest_update_that_is_kept(server, new_tab):
    server.send("hello", "and again", "and more")
    server.call("DELETE", "conversations/c")
    server.send("anew")
    tab = new_tab().open()
    tab.button("Timeline").click()
    expect(tab.region("Timeline").locator("strong")).to_have_text(
        ["Turn completed", "Turn started", "Message arrived", "Conversation deleted"]
    )
    expect(tab.button("Show older")).to_have_count(0)


def test_the_board_and_the_search_follow_the_server(server, tab):
    tab.open(None)
    server.send("work", "next", to="builder")
    server.send("choose", to="deployer")
    server.send("hello", to="greeter")
    expect(tab.region("Working").get_by_role("link")).to_contain_text(["1 queued"])
    expect(tab.region("Needs you").get_by_role("link")).to_contain_text(["deployer"])
    expect(tab.region("Idle").get_by_role("link")).to_contain_text(["greeter"])
    server.open("middle", "end")
    expect(tab.region("Idle").get_by_role("link")).to_contain_text(["builder", "greeter"])

    tab.page.get_by_role("searchbox").fill("PLOY")
    expect(tab.rows.locator(".row-id")).to_have_text(["deployer"])
    tab.page.keyboard.press("Enter")
    expect(tab.region("The agent asks")).to_be_visible()
