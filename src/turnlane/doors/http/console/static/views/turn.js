// What an agent says and does in a turn.

import { h } from "../dom.js";
import { excerpt, t, tOr } from "../words.js";
import { knownState, labelledData, name, stateBadge, time } from "./controls.js";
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
export function working(conversation, laneName, { turn, state, questions }) {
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
    answered(turn.questions.filter(({ id }) => !questions.some((open) => open.id === id))),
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
function toolCall({ name: tool, did, state, input, output }, live) {
  if (did) {
    const sign = icon(did === "timer.set" ? "clock" : "job");
    return h(
      "p.tool.deed",
      null,
      sign,
      h("span", null, t(`update.${did}`)),
      h("code", null, name(tool)),
    );
  }
  const shown = state === "started" && !live ? "unfinished" : String(state);
  const sign =
    shown === "started"
      ? h("span.spinner")
      : icon(["finished", "resolved.done"].includes(shown) ? "check" : state ? "alert" : "notice");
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

/** The record of a turn's closed questions. @param {Turn["questions"]} questions */
export const answered = (questions) =>
  questions.map(({ id, text, answer, by, answered: at }) =>
    h(
      "div.asked",
      { key: `asked ${id}` },
      h("p", { dir: "auto" }, icon("question"), h("span", null, excerpt(text))),
      h(
        "p.why",
        null,
        answer === null
          ? h("span", null, t("question.unanswered"))
          : h("strong", null, name(excerpt(answer))),
        by && name(by),
        at && time(at),
      ),
    ),
  );
