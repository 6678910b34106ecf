"""The example's React page, in a real browser, through a reload, a kill, an approval and Stop."""

import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.server import ROOT, environment

pytestmark = [pytest.mark.chromium, pytest.mark.node]


@pytest.fixture
def serve(tmp_path):
    """Each call kills the server, if it runs, and starts it on the same port."""
    subprocess.run(["npm", "run", "build"], cwd=ROOT / "examples/chat_page", check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "examples.chat_page.server:app"]
        command += ["--fd", str(listener.fileno())]
        servers = []

        def kill():
            for server in servers:
                server.kill()
                server.wait()

        def start():
            kill()
            servers.append(
                subprocess.Popen(
                    command, cwd=tmp_path, env=environment(), pass_fds=[listener.fileno()]
                )
            )
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start
        kill()


def test_the_page_goes_on_through_a_reload_a_kill_an_approval_and_stop(serve, context):
    page = context.new_page()
    page.goto(serve())
    said = page.get_by_role("listitem").locator("p")
    whole = "You wrote “hello”. I take my time, so that you can reload or press Stop."

    def write(text):
        page.get_by_label("Message").fill(text)
        page.get_by_label("Message").press("Enter")

    write("hello")
    expect(said.last).to_contain_text("You wrote")
    page.reload()
    expect(said.last).to_contain_text("“hello”")
    serve()
    expect(said).to_have_text(["hello", whole])

    write("refund")
    expect(page.get_by_text("Refund the order?")).to_be_visible()
    serve()
    page.reload()
    page.get_by_role("button", name="Approve").click()
    expect(said).to_have_text(["hello", whole, "refund", "Refunded."])

    write("refund")
    expect(page.get_by_role("button", name="Deny")).to_be_visible()
    write("what is this?")
    expect(page.get_by_role("listitem").last).to_contain_text("Deny")
    page.get_by_role("button", name="Deny").click()
    expect(said.last).to_contain_text("You wrote “what is this?”")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("interrupted")).to_be_visible()
    page.reload()
    expect(page.get_by_text("interrupted")).to_be_visible()
    expect(said).to_have_count(8)
