import { h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { count, t } from "../words.js";
import { button } from "./controls.js";
import { Rows } from "./rows.js";
import { backToList, heldFilter } from "./sidebar.js";

/** @typedef {import("../state/conversations.js").Group} Group */

/** @type {[Group, Rows][]} */
const COLUMNS = [
  ["working", new Rows(4.75)],
  ["needs_you", new Rows(4.75)],
  ["idle", new Rows(4.75)],
];

let scrolled = 0;

/** On a phone the search is on another page, so the board says what it leaves out. */
const filters = () => [
  conversations.search.trim() &&
    button(conversations.search, () => conversations.find(""), {
      icon: "close",
      class: "small filter",
      title: t("list.clear"),
    }),
  heldFilter(),
];

export const board = () =>
  h(
    "main.board",
    null,
    h("header.bar", null, backToList(), h("h1", { tabindex: -1 }, t("board.title")), filters()),
    h(
      "div.columns",
      {
        mount: (/** @type {Element} */ columns) => (columns.scrollTop = scrolled),
        onscroll: (/** @type {any} */ { target }) => (scrolled = target.scrollTop),
      },
      COLUMNS.map(([group, rows]) => column(group, rows)),
    ),
  );

/** @param {Group} group @param {Rows} rows */
function column(group, rows) {
  const members = conversations.arranged.groups[group];
  const title = t(`group.${group}`);
  const more = group === "idle" && conversations.partial ? "+" : "";
  return h(
    "section.column",
    { key: group, "data-group": group, "aria-label": title },
    h("h2", null, h("span.dot"), title, " ", h("span.total", null, count(members.length) + more)),
    members.length > 0
      ? rows.view(members, title)
      : h(
          "p.nothing",
          null,
          t(
            conversations.search.trim() || conversations.onlyHeld
              ? "list.no_match"
              : `group.${group}.empty`,
          ),
        ),
  );
}
