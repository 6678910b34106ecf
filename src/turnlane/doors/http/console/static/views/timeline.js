// A conversation's updates, newest first: when each message arrived, what it waited for, and which
// turn read it.

import { h, reuse } from "../dom.js";
import { redraw } from "../redraw.js";
import { duration, t, tOr, wording } from "../words.js";
import { button, iconButton, name, time } from "./controls.js";
import { laneChip } from "./turn.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/updates.js").Stored} Stored
 */

// Every message waits for something, if only for the commit that starts its turn.
const NO_WAIT_MS = 50;
const PAGE_ROWS = 100;

/** @param {Conversation} conversation @param {() => void} close */
export function timeline(conversation, close) {
  const updates = conversation.updates?.items ?? [];
  const ofReading = updates.filter(({ type }) => type.endsWith(".read"));
  const readings = new Map(ofReading.map((update) => [update.message, update]));
  // A reading is told on the row of its arrival, wherever that is loaded.
  const arrived = new Set(updates.filter(isArrival).map(({ message }) => message));
  const rows = updates.filter(
    (update) =>
      update.type !== "turn.activity" &&
      !(update.type.endsWith(".read") && arrived.has(update.message)),
  );
  const shown = rows.slice(-PAGE_ROWS * conversation.timelinePages).reverse();
  const words = wording();
  const row = (/** @type {Stored} */ update) => {
    const reading = readings.get(update.message);
    const text = update.message ? conversation.excerpts.of(update.message) : "";
    const inputs = [words, conversation.lanes.length, reading, text];
    return reuse(update, inputs, () => moment(conversation, update, text, reading));
  };
  const showOlder = () => {
    conversation.timelinePages++;
    if (rows.length < PAGE_ROWS * conversation.timelinePages) conversation.readEarlierUpdates();
    redraw();
  };
  return h(
    "section.timeline",
    { "aria-labelledby": "timeline-title" },
    h(
      "header",
      null,
      h("h2", { id: "timeline-title" }, t("timeline.title")),
      iconButton("close", t("action.close"), close),
    ),
    h(
      "div.moments",
      { tabindex: 0, role: "group", "aria-labelledby": "timeline-title" },
      h("ol", null, shown.map(row)),
      (rows.length > shown.length || conversation.updates?.hasEarlier) &&
        button(t("chat.older"), showOlder, { class: "small older" }),
    ),
  );
}

/** @param {Stored} update */
const isArrival = ({ type, message }) =>
  message !== undefined && /^(message|event|feedback)\.queued$/.test(type);

/** @param {Conversation} conversation @param {Stored} update @param {string} text @param {Stored} [reading] */
function moment(conversation, update, text, reading) {
  const { type, turn, lane, cause } = update;
  const label = tOr(`update.${type}`, "");
  const details = [update.source, update.name, update.outcome].map(
    (each) => each && h("code", null, name(each)),
  );
  return h(
    "li.moment",
    { key: update.seq, "data-type": type },
    h(
      "p.what",
      null,
      label ? h("strong", null, label) : h("code", null, type),
      turn && type.match(/^turn|\.read$/) && h("code", null, turn),
      details,
      lane && laneChip(conversation, lane),
      time(update.at, "second"),
    ),
    text && h("p.quote", { dir: "auto" }, text),
    cause && h("p.hint", null, tOr(`cause.${cause}`, cause)),
    isArrival(update) && wait(update, reading),
  );
}

/** @param {Stored} arrival @param {Stored} [reading] */
function wait({ waiting_for: reason, at }, reading) {
  const waitedMs = reading ? Date.parse(reading.at) - Date.parse(at) : Infinity;
  const waited = duration(waitedMs / 1000);
  return [
    reason && waitedMs >= NO_WAIT_MS && h("p.hint", null, tOr(`wait.${reason}`, reason)),
    reading && h("p.read", null, t("timeline.read", { turn: reading.turn ?? "", waited })),
  ];
}
