"""Takes a tab through every state that the console has."""

from collections.abc import Iterator

from playwright.sync_api import expect

from tests.console.driving import Backend, Tab

PROSE = """## Plan

1. **Build** the `wheel`
2. Read [the notes](https://example.com/notes)

| Step | Minutes |
|---|--:|
| Build | 3 |

```
make test
```"""
PIXEL = "R0lGODlhAQABAIAAADVY1AAAACwAAAAAAQABAAACAkQBADs="
FILES = [
    {"media_type": "image/gif", "name": "swatch.gif", "data": PIXEL},
    {"media_type": "text/plain", "name": "notes.txt", "data": "aGk="},
]


def scenes(server: Backend, tab: Tab) -> Iterator[str]:
    """Yields the name of each state once the tab shows it."""
    expect(tab.open(None).button("Start a conversation")).to_be_visible()
    yield "welcome"
    tab.button("Start a conversation").click()
    expect(tab.dialog).to_be_visible()
    yield "new"
    tab.dialog.get_by_role("textbox").fill("c")
    tab.button("Create").click()
    expect(tab.state).to_have_text("Idle")
    yield "empty"
    yield from _working(server, tab)
    yield from _needing_a_person(server, tab)
    yield from _waiting(server, tab)
    yield from _history(server, tab)
    yield from _people(server, tab)
    yield from _lists(server, tab)


def _working(server: Backend, tab: Tab) -> Iterator[str]:
    server.send(PROSE, attachments=FILES)
    expect(tab.replies).to_have_count(1)
    yield "prose"
    server.send("tools for the trip", "Add a day in Sintra", "And book the train")
    server.call("POST", "sources/editor/events", id="e", conversation="c", text="plan.md changed")
    expect(tab.cards).to_have_count(3)
    expect(tab.page.locator(".tool")).to_be_visible()
    yield "running"
    tab.press("Edit", on="Sintra")
    expect(tab.button("Save")).to_be_visible()
    yield "editing"
    tab.button("Cancel").click()
    tab.button("Stop").click()
    tab.press("Discard", on="train")
    expect(tab.button("Put the text in the composer")).to_be_visible()
    yield "stopped"
    tab.button("Timeline").click()
    expect(tab.region("Timeline")).to_contain_text("Message discarded")
    yield "timeline"
    tab.button("Close").click()
    for dialog in ("Policy", "Delete"):
        tab.choose(dialog)
        expect(tab.dialog).to_be_visible()
        yield dialog.lower()
        tab.button("Cancel").click()


def _needing_a_person(server: Backend, tab: Tab) -> Iterator[str]:
    server.send("fail", to="release-notes")
    expect(tab.open("release-notes").button("Resume")).to_be_visible()
    yield "error"
    server.send("choose", to="team", lane="ada", sender="Ada")
    server.send("work on the budget", to="team", lane="grace", sender="Grace")
    server.send("name", to="team")
    tab.open("team").page.get_by_role("button", name="main Asking").click()
    expect(tab.button("Answer")).to_be_visible()
    yield "free-text"
    tab.page.get_by_role("button", name="ada Asking").click()
    expect(tab.button("Yes")).to_be_visible()
    yield "options"
    server.send("hand over", to="refund-1042")
    tab.open("refund-1042").until(lambda: "provider" in server.journal)
    tab.write("Did it go through?")
    tab.button("Stop").click()
    expect(tab.button("Not done")).to_be_visible()
    tab.composer.fill("Hello?")
    tab.composer.press("Enter")
    expect(tab.button("Retry")).to_be_visible()
    yield "blocked"


def _waiting(server: Backend, tab: Tab) -> Iterator[str]:
    server.send("delegate approve", to="customer-77")
    expect(tab.open("customer-77").region("An operator must answer")).to_be_visible()
    yield "joining"
    tab.region("Jobs and timers").get_by_role("link").click()
    expect(tab.page.locator(".parent")).to_be_visible()
    yield "job"


def _history(server: Backend, tab: Tab) -> Iterator[str]:
    server.send("Plan a weekend", "count the nights", to="trip")
    expect(tab.open("trip").replies).to_have_count(2)
    server.call("POST", "conversations/trip/compact", summary="A weekend is planned.", through=2)
    tab.button("Regenerate").click()
    expect(tab.replies).to_have_count(3)
    yield "rewound"
    tab.button("Edit and ask again").first.click()
    expect(tab.dialog).to_be_visible()
    yield "rewriting"
    tab.button("Cancel").click()


def _people(server: Backend, tab: Tab) -> Iterator[str]:
    server.send("choose", "person please", to="order-A-1", sender="Ann")
    tab.open("order-A-1").button("Yes").click()
    expect(tab.region("Takeover")).to_be_visible()
    server.send("Is anyone there?", to="order-A-1", sender="Ann")
    expect(tab.cards).to_have_count(1)
    yield "escalated"
    tab.button("Take over").click()
    tab.dialog.get_by_label("Your name").fill("Sam")
    yield "taking-over"
    tab.button("Take over", tab.dialog).click()
    tab.post.fill("Sam here. I am looking at it.")
    tab.post.press("Enter")
    expect(tab.page.locator("[data-post]")).to_be_visible()
    yield "taken-over"
    server.call("PATCH", "conversations/digest/policy", recovery="retry", max_attempts=1)
    server.send("always", "hello", to="digest")
    expect(tab.open("digest").replies).to_have_count(1)
    yield "failed"


def _lists(server: Backend, tab: Tab) -> Iterator[str]:
    server.send("work", "next", to="nightly-report")
    server.send("hello", to="a-conversation-with-a-very-long-id-" * 4)
    expect(tab.open(None).region("Idle").get_by_role("link")).to_have_count(2)
    yield "board"
    tab.page.goto(f"{server.url}/#/")
    expect(tab.rows.first).to_be_visible()
    yield "list"
    tab.button("Settings").click()
    expect(tab.dialog).to_be_visible()
    yield "settings"
    tab.button("Close").click()
    expect(tab.open("nightly-report").streaming).to_be_visible()
    server.kill()
    tab.expect_connection("offline")
    yield "offline"
    server.env["TURNLANE_TOKEN"] = "secret"
    server.start()
    expect(tab.page.get_by_label("Token")).to_be_visible()
    yield "token"
