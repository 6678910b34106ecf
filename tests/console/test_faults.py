"""A dead server, many tabs, markup, a token, and more data than a page can hold."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.driving import crash
from turnlane import Inbox, Policy, Turn

pytestmark = pytest.mark.chromium

MARKUP = "<img src=x onerror=alert(1)> &amp; \"'?#%"
MANY = 10_000


def test_a_dead_server_is_never_shown_as_working_and_no_text_is_doubled(server, tab):
    server.call("PATCH", "conversations/c/policy", recovery="retry")
    tab.write("hello", "work")
    expect(tab.streaming).to_have_text("So far 🙂 so good.")
    tab.until(lambda: server.lane()["turn"]["partial"])
    assert tab.moves()
    tab.page.evaluate("window.sameLoad = true")
    server.kill()
    expect(tab.page.get_by_role("alert")).to_contain_text("The server is not answering.")
    expect(tab.page.locator(".state")).to_have_text(["Unknown"] * 3)
    assert not tab.moves()

    server.start()
    expect(tab.transcript).to_contain_text("Attempt 2")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    server.open("middle")
    expect(tab.streaming).to_have_text("So far 🙂 so good. And more.")
    server.open("end")
    expect(tab.page.locator(".item .prose")).to_have_text(
        ["hello", "Done: hello", "work", "Done: work"]
    )
    assert tab.page.evaluate("window.sameLoad")


def test_a_server_that_returns_with_another_store_replaces_all_that_was_shown(server, tab):
    server.send("hello", to="gone")
    tab.write("old", "older")
    expect(tab.replies).to_have_count(2)
    server.db = "another.db"
    crash(server, tab)
    expect(tab.rows).to_have_count(0)
    server.send("work")
    expect(tab.page.locator(".item .prose")).to_have_text(["work", "So far 🙂 so good."])
    tab.button("Timeline").click()
    expect(tab.region("Timeline").locator(".quote")).to_have_text(["work"])


@pytest.mark.timeout(300)
def test_eight_tabs_all_stay_live_and_can_all_send(server, new_tab):
    names = [f"c{n}" for n in range(7)] + ["c0"]
    for name in names[:-1]:
        server.send("work", to=name)
    tabs = [new_tab().open(name) for name in names]
    server.open("middle")
    for tab in tabs:
        expect(tab.streaming).to_have_text("So far 🙂 so good. And more.")
    for tab in tabs:
        tab.write("next")
    for twin in (tabs[0], tabs[-1]):
        expect(twin.queued).to_have_text(["next", "next"])

    for tab in tabs[:4]:
        tab.page.close()
    server.open("end")
    for tab in tabs[4:]:
        expect(tab.rows.locator(".state")).to_have_text(["Idle"] * 7)
        expect(tab.replies.last).to_have_text("Done: next")


def test_a_browser_with_no_shared_worker_is_live_too(server, context, new_tab):
    context.add_init_script("delete window.SharedWorker")
    tab = new_tab().open(None)
    server.send("work")
    expect(tab.rows.locator(".state")).to_have_text(["Running"])


def test_markup_stays_text_wherever_it_comes_from(server, new_tab):
    files = [
        {"media_type": "text/html", "name": MARKUP, "data": "PGI+"},
        {"media_type": "image/png", "name": MARKUP, "url": f"{server.url}/picture.png"},
    ]
    fields = {"to": MARKUP, "lane": MARKUP, "sender": MARKUP, "attachments": files}
    server.send(f"markup {MARKUP}", f"![]({server.url}/picture.png) {MARKUP}", **fields)
    tab, requested = new_tab(), []
    tab.page.on("request", lambda request: requested.append(request.url))
    tab.open(MARKUP).button("Timeline").click()
    tab.page.get_by_role("button", name=MARKUP).filter(has_text="Asking").click()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(tab.said).to_contain_text("<img src=x onerror=alert(1)>")
    expect(tab.page.locator(".file bdi")).to_have_text([MARKUP] * 4)
    tab.button(f"markup {MARKUP}").click()
    expect(tab.region("Turn interrupted").locator(".data").first).to_contain_text(MARKUP)
    tab.button("Send now").click()
    expect(tab.replies.get_by_role("link")).to_have_text(f"{server.url}/picture.png")

    expect(tab.page.locator("main img")).to_have_count(0)
    assert all(url.startswith(server.url) and "picture" not in url for url in requested)


def test_the_token_is_asked_for_and_is_never_in_a_url(unstarted, new_tab):
    unstarted.env["TURNLANE_TOKEN"] = "open-sesame"
    server = unstarted.start()
    tab, requested = new_tab(), []
    tab.page.on("request", lambda request: requested.append(request.url))
    tab.page.goto(f"{server.url}/#/c/c")
    token = tab.page.get_by_label("Token")
    token.fill("wröng 語")
    token.press("Enter")
    expect(tab.page.get_by_role("alert")).to_have_text("The server did not accept that token.")
    token.fill("open-sesame")
    token.press("Enter")
    expect(tab.transcript).to_contain_text("No conversation has this id.")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    tab.write("hello")
    tab.page.reload()
    expect(tab.replies).to_have_text(["Done: hello"])

    tab.composer.fill("kept")
    server.env["TURNLANE_TOKEN"] = "changed"
    server.restart()
    token.fill("changed")
    token.press("Enter")
    expect(tab.composer).to_have_value("kept")
    server.send("work", to="live")
    expect(tab.rows.first).to_contain_text("Running")
    assert not [url for url in [*requested, tab.page.url] if re.search("sesame|changed", url)]
    assert "sesame" not in server.log


def test_a_reply_of_megabytes_is_folded_and_hides_nothing_after_it(tab):
    tab.write("flood", "hello")
    expect(tab.replies.last).to_have_text("Done: hello")
    assert len(tab.replies.first.inner_text()) < 5000
    expect(tab.button("Show all")).to_be_attached()


def test_the_page_has_a_strict_policy(server):
    policy = httpx.get(server.url).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert not re.search(r"unsafe|\*|https?:|data:", policy)


async def fill(db: str) -> None:
    async def silent(turn: Turn) -> None:
        return None

    async with Inbox(db, silent, policy=Policy(window=0, capacity=MANY)) as inbox:
        await asyncio.gather(*(inbox.set_policy(f"chat-{n:05}") for n in range(MANY)))
        sent = await asyncio.gather(*(inbox.send("c", f"line {n + 1}") for n in range(MANY)))
        await inbox.wait(sent[-1])


@pytest.mark.timeout(300)
def test_ten_thousand_conversations_and_items_keep_the_page_small(unstarted, new_tab):
    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, fill(str(unstarted.folder / unstarted.db))).result()
    unstarted.start()
    tab = new_tab().open()
    expect(tab.said.last).to_be_in_viewport()
    expect(tab.said.last).to_have_text(f"line {MANY}")
    for _ in range(6):
        first = tab.said.first.inner_text()
        tab.transcript.evaluate("log => log.scrollTop = 0")
        expect(tab.said.first).not_to_have_text(first)
        expect(tab.page.get_by_text(first, exact=True)).to_be_in_viewport()
    lines = [int(text.split()[1]) for text in tab.said.all_inner_texts()]
    assert lines == list(range(MANY - 349, MANY - 149))
    unstarted.send("news")
    tab.button("Jump to latest").click()
    expect(tab.replies.last).to_be_in_viewport()

    expect(tab.rows.first).to_have_attribute("aria-setsize", str(MANY + 1))
    tab.rows.first.get_by_role("link").press("End")
    expect(tab.page.locator(f"[aria-posinset='{MANY + 1}'] a")).to_be_focused()
    assert tab.page.locator("*").count() < 2000
    tab.page.get_by_role("searchbox").fill("04321")
    expect(tab.rows.locator(".row-id")).to_have_text(["chat-04321"])
