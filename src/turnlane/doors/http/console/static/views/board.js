import { h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { count, t } from "../words.js";
import { Rows } from "./rows.js";
import { backToList } from "./sidebar.js";

/** @typedef {import("../state/conversations.js").Group} Group */

/** @type {[Group, Rows][]} */
const COLUMNS = [
  ["working", new Rows(4.75)],
  ["needs_you", new Rows(4.75)],
  ["idle", new Rows(4.75)],
];

export const board = () =>
  h(
    "main.board",
    null,
    h("header.bar", null, backToList(), h("h1", { tabindex: -1 }, t("board.title"))),
    h(
      "div.columns",
      null,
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
          t(conversations.search.trim() ? "list.no_match" : `group.${group}.empty`),
        ),
  );
}
