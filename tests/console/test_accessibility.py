"""Both widths and themes, the keyboard alone, a screen reader, and other languages."""

import pytest
from playwright.sync_api import expect

from tests.console.driving import PHONE, WIDE, Tab
from tests.console.scenes import scenes
from tests.support.server import ROOT

pytestmark = pytest.mark.chromium

FAULTS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  const spills = [...document.querySelectorAll("html, main, .transcript, dialog")]
    .filter((box) => box.scrollWidth > box.clientWidth);
  return [
    ...serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
    ...spills.map((box) => `scrolls sideways: ${box.tagName}.${box.className}`),
  ];
}"""


@pytest.mark.node
@pytest.mark.timeout(300)
@pytest.mark.parametrize(("size", "scheme"), [(WIDE, "light"), (PHONE, "dark")])
def test_axe_finds_nothing_serious_in_any_state(server, context, new_tab, size, scheme):
    context.add_init_script(path=ROOT / "node_modules/axe-core/axe.min.js")
    tab = new_tab()
    tab.page.set_viewport_size(size)
    tab.page.emulate_media(color_scheme=scheme)
    found = {scene: tab.page.evaluate(FAULTS) for scene in scenes(server, tab)}
    assert {scene: faults for scene, faults in found.items() if faults} == {}


def reach(tab: Tab, name: str, key: str = "Shift+Tab") -> None:
    """Press `key` until the nearest button of that name has the focus."""
    for _ in range(40):
        tab.page.keyboard.press(key)
        if tab.button(name).and_(tab.page.locator(":focus")).count():
            return
    raise AssertionError(f"The keyboard never reached {name}.")


def test_the_keyboard_alone_works_the_queue_and_keeps_its_place(server, new_tab):
    tab = new_tab().open(None)
    keyboard = tab.page.keyboard
    reach(tab, "New conversation", "Tab")
    keyboard.press("Enter")
    expect(tab.dialog.get_by_role("textbox")).to_be_focused()
    keyboard.type("c\n")
    expect(tab.composer).to_be_focused()
    keyboard.type("work\none\ntwo\nthree\n")
    expect(tab.queued).to_have_text(["one", "two", "three"])

    reach(tab, "Move up")
    for order in (["one", "three", "two"], ["three", "one", "two"]):
        keyboard.press("Enter")
        expect(tab.queued).to_have_text(order)
    reach(tab, "Discard", "Tab")
    keyboard.press("Space")
    expect(tab.composer).to_be_focused()
    reach(tab, "Stop", "Tab")
    keyboard.press("Enter")
    expect(tab.button("Resume")).to_be_visible()
    reach(tab, "Resume")
    keyboard.press("Enter")
    expect(tab.state).to_have_text("Running")
    assert server.unread() == ["one", "two"]


def test_a_screen_reader_hears_states_and_whole_replies_but_not_the_stream(server, tab):
    spoken = tab.page.locator("#spoken")
    tab.write("work")
    expect(tab.streaming).to_be_visible()
    expect(spoken).to_contain_text("Running")
    server.open("middle", "end")
    expect(spoken).to_contain_text("Agent: Done: work")
    expect(spoken).not_to_contain_text("So far")


def test_the_language_and_the_theme_are_chosen_and_remembered(tab):
    tab.button("Settings").click()
    tab.dialog.get_by_label("Theme").select_option("Dark")
    tab.dialog.get_by_label("Language").select_option("العربية")
    expect(tab.dialog).to_contain_text("نموذج")
    tab.page.reload()

    expect(tab.button("محادثة جديدة")).to_be_visible()
    expect(tab.page.locator("html")).to_have_attribute("dir", "rtl")
    expect(tab.page.locator("html")).to_have_css("color-scheme", "dark")
