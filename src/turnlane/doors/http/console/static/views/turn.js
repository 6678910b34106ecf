// What an agent says and does in a turn.

import { h } from "../dom.js";
import { t, tOr } from "../words.js";
import { knownState, labelledData, name, stateBadge } from "./controls.js";
import { icon } from "./icons.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/updates.js").Activity} Activity
 */

const SHOWN_ACTIVITY = 100;

/** @param {{text: string, html?: string}} content */
export const prose = ({ text, html }) =>
  html
    ? h("div.prose", { key: "rendered", dir: "auto", markdown: html })
    : h("div.prose.plain", { key: "plain", dir: "auto" }, text);

/** @param {Conversation} conversation @param {string} lane */
export const laneChip = ({ lanes }, lane) => lanes.length > 1 && h("span.chip", null, name(lane));

/** The reply as it streams. @param {Conversation} conversation @param {string} laneName @param {Lane} lane */
export function working(conversation, laneName, { turn, state }) {
  if (!turn) return null;
  const { shown } = conversation.streamedBy(turn);
  const running = knownState(state) === "running";
  return h(
    "article.item",
    { key: turn.id, "data-kind": "streaming" },
    h(
      "header",
      null,
      h("strong", null, t("kind.reply")),
      laneChip(conversation, laneName),
      !running && stateBadge(state),
      turn.attempt > 1 && h("span", null, t("turn.attempt", { n: turn.attempt })),
    ),
    activity(conversation, turn.id, knownState(state) !== "unknown"),
    shown.text && prose(shown),
    running &&
      h("span.typing", { role: "img", "aria-label": t("state.running") }, h("i"), h("i"), h("i")),
  );
}

/** @param {Conversation} conversation @param {string | null} turn @param {boolean} [live] */
export function activity({ updates }, turn, live = false) {
  const calls = updates?.activityOf(turn).slice(-SHOWN_ACTIVITY) ?? [];
  if (!calls.length) return null;
  return h(
    "div.activity",
    { key: `activity ${turn}` },
    calls.map((call) => toolCall(call, live)),
  );
}

/** @param {Activity} call @param {boolean} live */
function toolCall({ name: tool, state, input, output }, live) {
  const shown = state === "started" && !live ? "unfinished" : String(state);
  const sign =
    shown === "started"
      ? h("span.spinner")
      : icon(shown === "finished" ? "check" : state ? "alert" : "notice");
  return h(
    "details.tool",
    { "data-tool": shown },
    h(
      "summary",
      null,
      sign,
      h("code", null, name(tool)),
      " ",
      h("span", null, tOr(`tool.${shown}`, "")),
    ),
    input != null && labelledData(t("tool.input"), input),
    output != null && labelledData(t("tool.output"), output),
  );
}
