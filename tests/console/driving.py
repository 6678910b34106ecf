"""A real server and a real browser tab, each with the few verbs that the tests need."""

import json
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx
from playwright.sync_api import Locator, Page, expect

from tests.support.server import Server

PATIENCE_S = 30
WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}


class Backend(Server):
    """`turnlane serve` with the scripted agent, as another client of it sees it."""

    def call(self, method: str, path: str, **body: Any) -> Any:
        token = self.env.get("TURNLANE_TOKEN")
        response = httpx.request(
            method,
            f"{self.url}/v1/{path}",
            json=body or None,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=PATIENCE_S,
            verify=False,  # There is no TLS here, and loading certificates takes longest of all.
        )
        return response.raise_for_status().content and response.json()

    def send(self, *texts: str, to: str = "c", **fields: Any) -> None:
        for text in texts:
            self.call("POST", f"conversations/{quote(to, safe='')}/messages", text=text, **fields)

    def status(self, conversation: str = "c") -> dict[str, Any]:
        return self.call("GET", f"conversations/{conversation}")

    def lane(self, conversation: str = "c") -> dict[str, Any]:
        return self.status(conversation)["lanes"]["main"]

    def unread(self) -> list[str]:
        return [entry["text"] for entry in self.lane()["queue"]]

    def open(self, *gates: str) -> None:
        for gate in gates:
            (self.folder / f"{gate}.open").touch()

    @property
    def journal(self) -> list[str]:
        """What the agent has read and done, over all the server's runs."""
        path = self.folder / "journal"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class Tab:
    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url = page, url
        self.composer = page.get_by_role("textbox", name="Message", exact=True)
        self.post = page.get_by_role("textbox", name="Reply to the customer")
        self.transcript = page.get_by_role("log")
        self.state = page.locator(".title .state")
        self.cards = page.locator(".card")
        self.queued = page.locator(".card-text")
        self.streaming = page.locator("[data-kind=streaming] .prose")
        self.replies = page.locator("[data-kind=reply] .prose")
        self.said = page.locator(".item[data-kind=message] .prose")
        self.rows = page.get_by_role("navigation").get_by_role("listitem")
        self.dialog = page.get_by_role("dialog")

    def open(self, conversation: str | None = "c") -> "Tab":
        place = f"c/{quote(conversation, safe='')}" if conversation else "board"
        self.page.goto(f"{self.url}/#/{place}")
        self.expect_connection("online")
        return self

    def expect_connection(self, state: str) -> None:
        expect(self.page.locator(".frame")).to_have_attribute("data-connection", state)

    def button(self, name: str, within: Locator | None = None) -> Locator:
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def region(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name, exact=True)

    def look(self) -> None:
        """Take the time that a person needs to see what has moved under the pointer."""
        self.page.wait_for_timeout(550)

    def take_over(self, name: str) -> None:
        self.button("Take over").click()
        self.dialog.get_by_label("Your name").fill(name)
        self.button("Take over", self.dialog).click()

    def press(self, name: str, *, on: str) -> None:
        """Press a button of the queue's card that holds the text `on`."""
        self.button(name, self.cards.filter(has_text=on)).click()

    def choose(self, name: str) -> None:
        """Open a dialog from the conversation's menu."""
        self.button("More").click()
        self.button(name).click()

    def write(self, *texts: str) -> None:
        """Send each text, and wait for its acknowledgement."""
        for text in texts:
            self.composer.fill(text)
            self.composer.press("Enter")
            expect(self.composer).to_have_value("")

    def moves(self) -> bool:
        """Whether anything is animated, for a person who allows motion."""
        self.page.emulate_media(reduced_motion="no-preference")
        animations = self.page.evaluate("document.getAnimations().length")
        self.page.emulate_media(reduced_motion="reduce")
        return animations > 0

    def until(self, condition: Callable[[], object]) -> None:
        """Wait for something outside the page, while the page's events are still handled."""
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "It never happened."
            self.page.wait_for_timeout(30)


def crash(server: Backend, tab: Tab, *, sigterm: bool = False) -> None:
    """End the server under the tab, see the tab notice, and start the server again."""
    server.terminate() if sigterm else server.kill()
    tab.expect_connection("offline")
    server.start()
    tab.expect_connection("online")
