"""Nothing that a person has written is lost, and nothing is sent twice."""

import pytest
from playwright.sync_api import expect

from tests.console.driving import Tab

pytestmark = pytest.mark.chromium

NOTES = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"\xef\xbb\xbfone\r\n"}


def submit(tab: Tab, text: str) -> None:
    tab.composer.fill(text)
    tab.composer.press("Enter")


def test_a_message_waits_folds_in_or_cuts_in_as_chosen(server, tab):
    tab.write("work", "later")
    tab.page.get_by_role("radio", name="Fold in").check()
    tab.write("also")
    expect(tab.cards.last).to_contain_text("Folds in at the agent’s next checkpoint")
    server.open("middle", "end")
    expect(tab.replies).to_have_text(["Done: work + also", "Done: later"])

    tab.write("choose")
    expect(tab.state).to_have_text("Asking")
    tab.page.get_by_role("radio", name="Now").check()
    tab.write("urgent")
    expect(tab.replies.last).to_have_text("Done: urgent")
    expect(tab.page.get_by_role("radio", name="After this turn")).to_be_checked()


def test_a_full_queue_refuses_and_the_text_stays_until_there_is_room(server, tab):
    server.send("work", *(f"filler {n}" for n in range(16)))
    submit(tab, "one too many")
    expect(tab.page.get_by_role("alert")).to_contain_text("The queue is full.")
    expect(tab.region("Queue 16/16")).to_be_visible()
    expect(tab.composer).to_have_value("one too many")

    tab.press("Discard", on="filler 0")
    expect(tab.cards).to_have_count(15)
    tab.button("Send").click()
    expect(tab.composer).to_have_value("")
    assert server.unread()[-1] == "one too many"


def test_a_retry_keeps_its_id_across_a_kill_and_a_reload(server, tab):
    ids = []
    tab.page.on("request", lambda sent: "/messages" in sent.url and ids.append(sent.post_data_json))
    server.kill()
    submit(tab, "once")
    expect(tab.button("Retry")).to_be_visible()
    server.start()
    tab.page.reload()
    expect(tab.composer).to_have_value("once")
    assert server.journal == []

    tab.composer.press("Enter")
    expect(tab.replies).to_have_text(["Done: once"])
    first, second = (body["id"] for body in ids if body)
    assert first == second


def test_a_send_whose_answer_was_lost_is_not_repeated_with_what_follows(server, tab):
    def lose_answer(route):
        route.fetch()
        route.abort()

    tab.page.route("**/messages", lose_answer, times=1)
    tab.page.route("**/messages/*", lambda route: route.abort())
    submit(tab, "first")
    expect(tab.replies).to_have_text(["Done: first"])
    tab.composer.press_sequentially("second")
    tab.page.unroute("**/messages/*")
    tab.composer.press("Enter")

    expect(tab.composer).to_have_value("")
    expect(tab.said).to_have_text(["first", "second"])


def test_typing_on_before_the_acknowledgement_sends_each_part_once(server, tab):
    caught = []
    tab.page.route("**/messages", lambda route: caught.append(route), times=1)
    tab.composer.press_sequentially("a\n\na\nb\nunsent")
    tab.composer.press("ArrowLeft")
    tab.until(lambda: caught)
    caught[0].continue_()

    expect(tab.said).to_have_text(["a", "a", "b"])
    tab.page.keyboard.type("!")
    expect(tab.composer).to_have_value("unsen!t")


def test_text_that_replaced_the_sent_text_is_left_alone(server, tab):
    caught = []
    tab.page.route("**/messages", lambda route: caught.append(route))
    submit(tab, "a")
    tab.until(lambda: caught)
    tab.composer.select_text()
    tab.page.keyboard.type("banana")
    caught[0].continue_()

    expect(tab.button("Send")).to_have_attribute("aria-busy", "false")
    expect(tab.said).to_have_text(["a"])
    expect(tab.composer).to_have_value("banana")


def test_a_draft_and_its_file_survive_a_reload_and_the_file_comes_back_whole(server, tab):
    tab.composer.fill("see\nthis")
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Attach").click()
    chooser.value.set_files(NOTES)
    expect(tab.button("Remove notes.txt")).to_be_visible()
    expect(tab.open("other").composer).to_have_value("")
    tab.open()
    tab.page.reload()
    expect(tab.composer).to_have_value("see\nthis")
    expect(tab.button("Remove notes.txt")).to_be_visible()

    tab.button("Send").click()
    with tab.page.expect_download() as download:
        tab.transcript.get_by_role("button", name="notes.txt").click()
    assert download.value.path().read_bytes() == NOTES["buffer"]
    expect(tab.button("Remove notes.txt")).to_have_count(0)


def test_input_past_a_limit_is_explained_and_kept(server, tab, tmp_path):
    with (tmp_path / "huge.bin").open("wb") as huge:
        huge.truncate(25 * 2**20 + 1)
    tab.page.set_input_files("#files", tmp_path / "huge.bin")
    expect(tab.page.get_by_role("alert")).to_contain_text("25 MiB")

    submit(tab, "語" * 350_000)
    expect(tab.page.get_by_role("alert")).to_contain_text("1 MiB")
    assert len(tab.composer.input_value()) == 350_000
