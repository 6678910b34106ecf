"""Regenerate, Edit, and what the transcript shows of a rewind and a summary."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.chromium


def kept(tab):
    return tab.page.locator(".item:not([data-rewound]) > .prose")


def test_regenerate_takes_back_the_last_turn_alone(server, tab):
    tab.write("one")
    expect(tab.replies).to_have_count(1)
    tab.write("count")
    expect(tab.transcript).to_contain_text("Tokens: 1,200 in, 34 out")
    tab.button("Regenerate").click()
    expect(tab.replies).to_have_count(3)
    expect(kept(tab)).to_have_text(["one", "Done: one", "count", "Done: count"])
    expect(tab.page.get_by_text("Rewound", exact=True)).to_have_count(2)
    assert server.journal == ["read one", "read count", "read count"]


def test_an_edit_replaces_its_turn_and_all_after_it(server, tab):
    for count, text in enumerate(["one", "two", "three"], 1):
        tab.write(text)
        expect(tab.replies).to_have_count(count)
    tab.button("Edit and ask again").nth(1).click()
    expect(tab.dialog.get_by_role("textbox")).to_have_value("two")
    tab.dialog.get_by_role("textbox").fill("dos")
    tab.button("Send", tab.dialog).click()
    expect(kept(tab)).to_have_text(["one", "Done: one", "dos", "Done: dos"])


def test_an_edit_that_is_refused_keeps_its_text(server, tab):
    tab.write("one")
    tab.button("Edit and ask again").click()
    tab.dialog.get_by_role("textbox").fill("a careful rewrite")
    server.send("work")
    expect(tab.streaming).to_be_visible()
    tab.button("Send", tab.dialog).click()
    expect(tab.dialog).to_contain_text("A turn is not over")
    expect(tab.dialog.get_by_role("textbox")).to_have_value("a careful rewrite")


def test_a_summary_is_shown_and_nothing_before_a_reset_can_be_edited(server, tab):
    tab.write("one")
    expect(tab.replies).to_have_count(1)
    server.call("POST", "conversations/c/compact", summary="They said one.", through=2)
    tab.page.get_by_text("Summary of what came before").click()
    expect(tab.page.get_by_text("They said one.")).to_be_visible()
    server.call("POST", "conversations/c/reset")
    expect(tab.button("Edit and ask again")).to_have_count(0)
    expect(tab.button("Regenerate")).to_have_count(0)
