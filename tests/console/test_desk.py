"""The console as an operator's desk: takeover, and whatever needs a person."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect

from tests.console.driving import Tab
from turnlane import Access, Inbox, Undeliverable
from turnlane.doors.http.server import listen, url_of

pytestmark = pytest.mark.chromium


def reply(tab, text):
    tab.post.fill(text)
    tab.post.press("Enter")
    expect(tab.post).to_have_value("")


def test_an_escalation_is_taken_answered_and_handed_back(server, new_tab):
    server.send("person")
    tab = new_tab().open(None)
    tab.region("Needs you").get_by_role("link", name="Takeover").click()
    expect(tab.region("Takeover")).to_contain_text("about order A-1")
    server.send("Hello?", id="seen")
    tab.take_over("Sam")
    expect(tab.region("Takeover")).to_contain_text("Sam has this conversation")
    expect(tab.page.locator("[data-waiting]")).to_contain_text("Hello?")
    tab.page.wait_for_timeout(1600)
    tab.post.fill("Sam here: 2*3*4.")
    server.send("One more thing")
    expect(tab.page.locator("[data-waiting]")).to_have_count(2)
    tab.post.press("Enter")

    expect(tab.page.locator("[data-post]")).to_contain_text("Sam here: 2*3*4.")
    expect(tab.page.locator("[data-post] header")).to_contain_text("OperatorSamStored, not sent")
    assert server.unread() == ["One more thing"]
    tab.button("Hand back").click()
    expect(tab.replies.last).to_have_text("Done: One more thing")
    expect(tab.composer).to_be_visible()
    assert server.journal == ["read person", "read One more thing"]


def test_nothing_typed_changes_its_reader_when_someone_else_acts(server, tab):
    tab.write("hello")
    tab.composer.fill("for the agent")
    server.call("POST", "conversations/c/take-over", by="Kim")
    expect(tab.region("Takeover")).to_contain_text("Kim has")
    expect(tab.composer).to_have_value("for the agent")
    tab.page.get_by_label("To the customer").check()
    expect(tab.post).to_have_value("")
    tab.post.fill("for the customer")
    server.call("POST", "conversations/c/hand-back")
    expect(tab.region("Takeover")).to_have_count(0)
    tab.page.reload()
    expect(tab.post).to_have_value("for the customer")
    tab.page.get_by_label("To the agent").click()
    expect(tab.composer).to_have_value("for the agent")


def test_the_second_of_two_operators_is_told_who_has_it(server, tab):
    tab.write("hello")
    tab.button("Take over").click()
    tab.dialog.get_by_label("Your name").fill("Sam")
    server.call("POST", "conversations/c/take-over", by="Kim")
    tab.button("Take over", tab.dialog).click()
    expect(tab.dialog.get_by_role("alert")).to_have_text("Kim has this conversation.")


def test_a_failed_turn_needs_you_until_it_is_dismissed_and_keeps_its_error(server, new_tab):
    server.call("PATCH", "conversations/c/policy", recovery="retry", max_attempts=1)
    server.send("always", "hello")
    tab = new_tab().open(None)
    tab.region("Needs you").get_by_role("link", name="Failed turn").click()
    expect(tab.replies).to_have_text(["Done: hello"])
    expect(tab.region("Turn failed")).to_contain_text("on fire")
    tab.look()
    tab.button("Dismiss the turn").click()
    expect(tab.region("Turn failed")).to_have_count(0)
    tab.transcript.locator("summary", has_text="Error").click()
    expect(tab.transcript.get_by_text("on fire")).to_be_visible()
    assert server.status()["attention"] == []


def test_events_in_a_paused_lane_are_found_counted_and_started(server, tab):
    tab.write("work")
    tab.button("Stop").click()
    tab.button("Dismiss the turn").click()
    server.call("POST", "sources/shop/events", id="e", conversation="c", text="shipped")
    expect(tab.rows).to_contain_text("Paused")
    tab.choose("Delete")
    expect(tab.dialog).to_contain_text("would be erased: 1")
    tab.button("Cancel").click()
    tab.button("Release").click()
    expect(tab.replies).to_have_text(["Done: shipped"])


def test_conversations_with_held_messages_can_be_listed(server, new_tab):
    server.send("work", "kept")
    server.call("POST", "conversations/c/stop")
    server.call("POST", "conversations/c/dismiss")
    server.send("hello", to="other")
    tab = new_tab().open(None)
    expect(tab.region("Idle").get_by_role("link")).to_have_count(2)
    tab.button("With held messages: 1").click()
    expect(tab.region("Idle").get_by_role("link")).to_have_count(1)


def test_questions_resolutions_timers_and_jobs_leave_a_record(server, tab):
    tab.write("choose")
    tab.button("No").click()
    tab.write("uncertain")
    tab.until(lambda: "provider" in server.journal)
    tab.button("Stop").click()
    tab.button("Done").click()
    tab.button("Dismiss the turn").click()
    tab.write("delegate hello")
    expect(tab.replies.last).to_have_text("Joined completed.")
    tab.page.reload()
    expect(tab.page.locator(".asked")).to_contain_text("Deploy to production?No")
    for record in ("charge resolved as done", "Timer setstandup", "Job startedrefund"):
        expect(tab.transcript).to_contain_text(record)


@pytest.fixture
def shop(tmp_path):
    """An application with the console under /desk, whose first delivery is refused."""
    tries = []

    async def agent(turn):
        return "On its way."

    async def deliver(outgoing):
        tries.append((outgoing.text, outgoing.address))
        if len(tries) == 1:
            raise Undeliverable("No such number.")

    async def authorize(request, conversation):
        is_staff = request.cookies.get("session") == "sam"
        return Access("Sam", operator=True, prefix="a:") if is_staff else None

    @asynccontextmanager
    async def lifespan(app):
        async with inbox:
            for conversation in ("a:1", "b:1"):
                await inbox.wait(await inbox.send(conversation, "Where?", address="+1"))
                await asyncio.sleep(0.05)
            yield

    inbox = Inbox(tmp_path / "shop.db", agent, policy="attended", deliver=deliver)
    app = FastAPI(lifespan=lifespan)
    app.mount("/desk", inbox.asgi(authorize=authorize))
    host = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0, None) as listener:
        (thread := threading.Thread(target=host.run, args=([listener],))).start()
        yield url_of(listener), tries
        host.should_exit = True
        thread.join()


def test_mounted_in_an_application_it_shows_one_tenant_and_mends_a_delivery(shop, context):
    url, tries = shop
    tab = Tab(context.new_page(), f"{url}/desk")
    assert tab.page.goto(f"{url}/desk/").status == 403
    context.add_cookies([{"name": "session", "value": "sam", "url": url}])
    tab.page.reload()
    tab.open(None).region("Needs you").get_by_role("link", name="Not delivered").click()
    expect(tab.rows).to_have_count(1)
    expect(tab.region("Not delivered")).to_contain_text("No such number.")
    tab.look()
    tab.button("Retry").click()
    expect(tab.region("Not delivered")).to_have_count(0)
    tab.take_over("")
    reply(tab, "Sorry for the wait.")
    expect(tab.page.locator("[data-post] header")).to_contain_text("Sam")
    tab.until(lambda: len(tries) == 4)
    assert tries[2:] == [("On its way.", "+1"), ("Sorry for the wait.", "+1")]
    tab.page.close()


def test_a_note_for_the_agent_is_not_answered_by_a_post(server, tab):
    tab.write("hello")
    expect(tab.replies).to_have_count(1)
    tab.take_over("Sam")
    tab.page.get_by_label("To the agent").click()
    tab.write("give them a discount")
    server.send("Anyone?")
    tab.page.get_by_label("To the customer").click()
    expect(tab.page.locator("[data-waiting]")).to_have_count(1)
    tab.page.wait_for_timeout(1600)
    reply(tab, "Bye.")
    tab.look()
    tab.button("Hand back").click()
    tab.until(lambda: server.journal[1:] == ["read give them a discount"])
