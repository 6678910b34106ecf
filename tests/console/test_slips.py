"""A click never lands on what has not been seen, and nothing typed is lost or goes astray."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.driving import PHONE, crash
from tests.console.scenes import FILES
from turnlane.core.policy import PRESETS

pytestmark = pytest.mark.chromium


def click_again(tab, button, until):
    """The second click comes once the page has changed under the pointer."""
    box = button.bounding_box()
    tab.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    until()
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)
    tab.look()


def test_a_double_click_answers_one_question(server, tab):
    tab.write("twice")
    question = tab.region("The agent asks")
    expect(question.locator("strong")).to_have_text("database")
    click_again(tab, tab.button("Yes"), lambda: expect(question).to_contain_text("database 2?"))
    assert server.journal == ["read twice", "Yes"]
    tab.button("No").click()
    expect(tab.replies).to_have_count(1)


@pytest.mark.parametrize("control", ["Discard", "Send now"])
def test_a_double_click_hits_one_card(server, tab, control):
    tab.write("work", "one", "two", "work more")
    button = tab.button(control, tab.cards.filter(has_text="work more"))
    click_again(tab, button, lambda: expect(tab.cards).to_have_count(2))
    assert server.unread() == ["one", "two"]


def test_a_control_that_has_just_moved_under_the_pointer_takes_no_click(server, tab):
    tab.write("work", "meant")
    tab.button("Discard").hover()
    # In the page, so that the click follows the card's arrival however slow the machine is.
    tab.page.evaluate(
        """new MutationObserver(() => {
          const newest = document.querySelector(".card:nth-child(2) [aria-label=Discard]");
          newest?.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true }));
        }).observe(document.querySelector(".queue ol"), { childList: true })"""
    )
    server.send("unseen")
    expect(tab.cards).to_have_count(2)
    tab.look()
    assert server.unread() == ["meant", "unseen"]


def test_typing_goes_on_in_an_edit_that_a_turn_overtakes(server, tab):
    tab.write("work", "typo")
    tab.press("Edit", on="typo")
    tab.cards.get_by_role("textbox").fill("a careful")
    server.open("middle", "end")
    expect(tab.replies).to_have_count(2)
    tab.page.keyboard.type(" rewrite\n")
    tab.look()
    tab.button("Put the text in the composer").click()
    expect(tab.composer).to_have_value("a careful rewrite")
    expect(tab.said).to_have_text(["work", "typo"])


def test_edits_outlast_each_other_a_reload_and_a_server_that_is_away(server, tab):
    tab.write("work", "one", "two")
    editors = tab.cards.get_by_role("textbox")
    for text in ("two", "one"):
        tab.press("Edit", on=text)
        expect(editors.first).to_have_value(text)
        editors.first.fill(f"{text} edited")
    tab.open("elsewhere").page.reload()
    tab.open()
    server.kill()
    editors.first.press("Enter")
    expect(tab.page.locator(".note")).to_contain_text("did not answer")
    server.start()
    tab.expect_connection("online")
    editors.last.press("Enter")
    expect(editors).to_have_count(1)
    expect(editors).to_have_value("one edited")
    editors.fill("  ")
    editors.press("Enter")
    expect(tab.page.locator(".note")).to_contain_text("needs text")
    assert server.unread() == ["one", "two edited"]


def test_an_answer_outlasts_leaving_and_its_question(server, tab):
    tab.write("name")
    tab.page.get_by_label("Your answer").fill("Lisbon")
    tab.open("elsewhere").open()
    tab.page.get_by_label("Your answer").press("End")
    server.call("POST", "conversations/c/stop")
    expect(tab.region("Question closed")).to_be_visible()
    tab.page.keyboard.type(" trip\n")
    expect(tab.page.get_by_label("Your answer")).to_have_value("Lisbon trip")
    assert server.journal == ["read name"]


def test_discard_gives_the_files_back(server, tab):
    server.send("work")
    server.send("with files", attachments=FILES)
    tab.press("Discard", on="with files")
    tab.look()
    tab.button("Put the text in the composer").click()
    expect(tab.page.locator(".composer .file")).to_have_count(2)
    tab.composer.press("Enter")
    tab.until(lambda: server.unread() == ["with files"])
    files = server.lane()["queue"][0]["attachments"]
    assert [(file["name"], file["size"]) for file in files] == [
        ("swatch.gif", 35),
        ("notes.txt", 2),
    ]


def test_a_draft_stays_with_its_lane_and_leaves_every_tab_once_sent(server, tab, new_tab):
    server.send("hello", lane="ada")
    tab.page.get_by_role("button", name="ada Idle").click()
    tab.composer.fill("for Ada")
    tab.page.reload()
    expect(tab.page.get_by_role("button", name="ada Idle")).to_have_attribute(
        "aria-pressed", "true"
    )
    expect(tab.composer).to_have_value("for Ada")
    tab.page.get_by_role("button", name="main Idle").click()
    expect(tab.composer).to_have_value("")

    tab.composer.fill("once")
    other = new_tab().open()
    expect(other.composer).to_have_value("once")
    other.composer.press("Enter")
    expect(tab.composer).to_have_value("")


def test_what_is_typed_before_the_next_frame_goes_to_the_lane_just_chosen(server, tab):
    server.send("hello", lane="ada")
    ada = tab.page.get_by_role("button", name="ada Idle")
    tab.composer.focus()
    ada.evaluate("lane => { lane.click(); document.execCommand('insertText', false, 'for Ada') }")
    expect(ada).to_have_attribute("aria-pressed", "true")
    expect(tab.composer).to_have_value("for Ada")


def test_what_is_typed_before_the_next_frame_stays_out_of_the_conversation_just_left(tab):
    tab.composer.fill("for c")
    tab.page.evaluate(
        """async () => {
            const left = new Promise((done) => addEventListener("hashchange", done));
            location.hash = location.hash.replace(/c$/, "other");
            await left;
            document.execCommand("insertText", false, "for another");
        }"""
    )
    expect(tab.page).to_have_url(re.compile("other$"))
    expect(tab.composer).not_to_have_value(re.compile("for c"))
    tab.page.go_back()
    expect(tab.composer).to_have_value("for c")


def test_forgetting_the_token_signs_every_tab_out(unstarted, new_tab):
    unstarted.env["TURNLANE_TOKEN"] = "secret"
    unstarted.start()
    tabs = [new_tab(), new_tab()]
    for tab in tabs:
        tab.page.goto(unstarted.url)
        tab.page.get_by_label("Token").fill("secret")
        tab.button("Open the console").click()
        tab.expect_connection("online")
    tabs[0].button("Settings").click()
    tabs[0].button("Forget the token").click()
    for tab in tabs:
        expect(tab.page.get_by_label("Token")).to_be_visible()
    tabs[1].page.get_by_label("Token").fill("secret")
    tabs[1].button("Open the console").click()
    tabs[1].expect_connection("online")


def test_a_card_promises_no_fold_on_a_resumed_turn(server, tab):
    tab.write("work")
    expect(tab.streaming).to_be_visible()
    crash(server, tab)
    tab.button("Resume").click()
    expect(tab.state).to_have_text("Running")
    server.send("late", mode="fold")
    expect(tab.cards).to_contain_text("Waiting for the turn ahead")


def test_a_persons_text_keeps_every_character(tab):
    text = r"2*3*4 __init__.py C:\Users\_me\*.txt"
    tab.write(text)
    expect(tab.said).to_have_text([text])


def test_the_policy_changes_only_on_save_and_its_errors_are_plain(server, tab):
    server.call("PATCH", "conversations/c/policy", capacity=3)
    tab.choose("Policy")
    for name, rules in PRESETS.items():
        tab.button(name.capitalize()).click()
        expect(tab.dialog.get_by_label("Queue capacity")).to_have_value(str(rules.capacity))
        shown = tab.dialog.locator("form").evaluate("f => Object.fromEntries(new FormData(f))")
        stored = {key: getattr(rules, key) for key in shown}
        assert shown == {k: re.sub(r"\.0$|None", "", str(v)).lower() for k, v in stored.items()}
    tab.button("Cancel").click()
    assert server.status()["policy"]["capacity"] == 3

    tab.button("New conversation").click()
    tab.dialog.get_by_role("textbox").fill("é" * 200)
    tab.button("Create").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("That id is too long")


def test_on_a_phone_what_matters_is_in_view(server, tab):
    tab.page.set_viewport_size(PHONE)
    tab.write("uncertain", *(f"message {number}" for number in range(6)))
    expect(tab.cards.last).to_be_in_viewport()
    tab.until(lambda: "provider" in server.journal)
    tab.button("Stop").click()
    expect(tab.transcript.get_by_text("tool 1 charge c1")).to_be_in_viewport()
    files = [
        {"name": f"{n}-{'x' * 40}.txt", "mimeType": "text/plain", "buffer": b"x"} for n in range(12)
    ]
    tab.page.locator("#files").set_input_files(files)
    expect(tab.page.locator(".composer .file")).to_have_count(12)
    expect(tab.button("Send")).to_be_in_viewport(ratio=1)

    tab.page.goto(f"{server.url}/#/")
    tab.page.get_by_label("Search by id").fill("leftover")
    tab.page.get_by_role("link", name="Board").click()
    tab.button("leftover").click()
    expect(tab.region("Needs you").get_by_role("link")).to_have_count(1)


def test_in_arabic_a_long_latin_id_keeps_its_start(server, new_tab):
    server.send("hello", to=(id := "start-" + "x" * 200))
    tab = new_tab().open(id)
    tab.button("Settings").click()
    tab.dialog.get_by_label("Language").select_option("العربية")
    expect(tab.page.locator("html")).to_have_attribute("dir", "rtl")
    for selector in (".row-id", ".title h1"):
        outer, inner = (tab.page.locator(s).bounding_box() for s in (selector, f"{selector} bdi"))
        assert inner["x"] >= outer["x"] - 1


def test_the_board_keeps_its_scroll_and_a_file_can_be_dropped_anywhere(server, new_tab):
    for number in range(25):
        server.call("PATCH", f"conversations/c{number}/policy", window=600, max_wait=600)
    tab = new_tab().open(None)
    rows = tab.region("Idle").locator(".rows")
    rows.evaluate("rows => rows.scrollTop = 900")
    tab.region("Idle").get_by_role("link", name="c10 ").click()
    tab.write("queued")
    expect(tab.cards).to_have_count(1)
    expect(tab.transcript).not_to_contain_text("Write the first message")
    dropped = tab.page.evaluate_handle(
        "(() => { const all = new DataTransfer(); all.items.add(new File(['x'], 'a.txt')); "
        "return all })()"
    )
    tab.transcript.dispatch_event("drop", {"dataTransfer": dropped})
    expect(tab.page.locator(".composer .file")).to_contain_text("a.txt")
    tab.page.go_back()
    expect(rows).to_have_js_property("scrollTop", 900)
