import { h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { BOARD, HOME, go, linkTo, place } from "../state/place.js";
import { prefer, preferences } from "../state/preferences.js";
import { server } from "../state/server.js";
import { chime } from "../state/sound.js";
import { count, t } from "../words.js";
import { button, iconButton, submitted } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { icon } from "./icons.js";
import { Rows } from "./rows.js";

const list = new Rows(3.75);

addEventListener("keydown", (event) => {
  const typing = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});

export const logo = () => h("img.logo", { src: "console/icon.svg", alt: "" });

export function sidebar() {
  const { found, total, needsYou } = conversations.arranged;
  const onBoard = !place.conversation && total > 0;
  return h(
    "nav.sidebar",
    { "aria-label": t("list.title") },
    h("div.bar", null, h("a.brand", { href: HOME }, logo(), "turnlane")),
    h(
      "div.sidebar-tools",
      null,
      button(t("new.title"), () => openDialog("new"), { icon: "plus" }),
      h(
        "a.board-link",
        { href: BOARD, "aria-current": onBoard ? "page" : null },
        icon("board"),
        h("span", null, t("board.title")),
        needsYou > 0 &&
          h("span.chip.needs-you", null, `${t("group.needs_you")} ${count(needsYou)}`),
      ),
      search(),
      conversations.onlyHeld && heldFilter(),
    ),
    found.length > 0
      ? list.view(found, t("list.title"))
      : h(
          "p.nothing",
          { role: "status" },
          conversations.loaded && t(total ? "list.no_match" : "list.empty"),
        ),
    footer(),
  );
}

export function heldFilter() {
  const { onlyHeld, arranged } = conversations;
  if (!onlyHeld && !arranged.held) return null;
  return button(t("list.held", { n: arranged.held }), () => conversations.showHeld(!onlyHeld), {
    key: "held",
    icon: "held",
    class: "small filter",
    "aria-pressed": onlyHeld,
  });
}

function search() {
  const openFirst = () => {
    const { found } = conversations.arranged;
    const row = found.find(({ id }) => id === conversations.search.trim()) ?? found[0];
    if (row) go(linkTo(row.id));
  };
  return h(
    "form.search",
    { role: "search", onsubmit: submitted(openFirst) },
    icon("search"),
    h("input", {
      id: "search",
      type: "search",
      autocomplete: "off",
      placeholder: t("list.search"),
      "aria-label": t("list.search"),
      value: conversations.search,
      oninput: (/** @type {any} */ { target }) => conversations.find(target.value),
    }),
  );
}

function footer() {
  const toggleSound = () => {
    prefer({ sound: !preferences.sound });
    // After this click has reached the window, where it lets the page make sound.
    setTimeout(chime);
  };
  return h(
    "div.sidebar-footer",
    null,
    h(
      "span.connection",
      { "data-connection": server.state },
      h("span.dot"),
      t(`server.${server.state}`),
    ),
    iconButton(preferences.sound ? "sound" : "muted", t("settings.sound"), toggleSound, {
      "aria-pressed": preferences.sound,
    }),
    iconButton("settings", t("settings.title"), () => openDialog("settings")),
  );
}

/** On a phone the list is a page of its own. */
export const backToList = () =>
  h("a.icon-button.back", { href: HOME, "aria-label": t("list.title") }, icon("back"));
