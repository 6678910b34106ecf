// A conversation's updates, newest first: when each message arrived, what it waited for, and which
// turn read it.

import { h, reuse } from "../dom.js";
import { redraw } from "../redraw.js";
import { duration, excerpt, t, tOr, wording } from "../words.js";
import { button, iconButton, name, time } from "./controls.js";
import { laneChip } from "./turn.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/updates.js").Stored} Stored
 */

// Every message waits for something, if only for the commit that starts its turn.
const NO_WAIT_S = 0.05;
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
  const { type, turn, lane, outcome } = update;
  const cause = outcome === "put_off" ? outcome : update.cause;
  const shownOutcome = type.startsWith("step.") ? `step.${outcome}` : `job.${outcome}`;
  const label = tOr(`update.${type}`, "");
  const details = [update.source, type !== "outbox.unsent" && update.name, update.by].map(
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
      outcome && h("span", null, tOr(shownOutcome, "")),
      lane && laneChip(conversation, lane),
      time(update.at, "second"),
    ),
    text && h("p.quote", { dir: "auto" }, text),
    cause && h("p.hint", null, tOr(`cause.${cause}`, cause)),
    update.data?.error && h("p.hint", { dir: "auto" }, excerpt(String(update.data.error))),
    isArrival(update) && wait(update, reading),
  );
}

/** Until it is read, only its first reason is known. @param {Stored} arrival @param {Stored} [reading] */
function wait({ waiting_for: first, at }, reading) {
  const words = (/** @type {string} */ reason) => tOr(`wait.${reason}`, reason);
  if (!reading) return first && h("p.hint", null, words(first));
  const waited = duration((Date.parse(reading.at) - Date.parse(at)) / 1000);
  const { turn = "" } = reading;
  return [
    Object.entries(reading.waited ?? {})
      .filter(([, seconds]) => seconds >= NO_WAIT_S)
      .map(([reason, seconds]) => h("p.hint", null, `${words(reason)} · ${duration(seconds)}`)),
    h("p.read", null, t(turn ? "timeline.read" : "timeline.posted", { turn, waited })),
  ];
}
