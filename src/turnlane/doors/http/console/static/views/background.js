// What a conversation has to come with no message behind it: its jobs and its timers.

import { h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { linkTo } from "../state/place.js";
import { clock, excerpt, t } from "../words.js";
import { button, iconButton, name, stateBadge } from "./controls.js";
import { icon } from "./icons.js";
import { laneChip } from "./turn.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

const SHOWN_TIMERS = 100;

/** @param {Conversation} conversation */
export function background(conversation) {
  const { jobs = [], timers = [] } = conversation.status ?? {};
  if (!jobs.length && !timers.length) return null;
  const unlisted = timers.length - SHOWN_TIMERS;
  return h(
    "section.queue.background",
    { key: "background", "aria-labelledby": "background-title" },
    h("header", null, h("h2", { id: "background-title" }, t("background.title"))),
    h(
      "ol",
      null,
      jobs.map((job) => jobCard(conversation, job)),
      timers.slice(0, SHOWN_TIMERS).map((timer) => timerCard(conversation, timer)),
      unlisted > 0 && h("li.hint", null, t("queue.more", { n: unlisted })),
    ),
  );
}

/** In a job, the way back to the conversation that started it. @param {Conversation} conversation */
export function parent({ id }) {
  const above = conversations.parentOf(id);
  return above
    ? h("p.parent", null, t("job.parent"), " ", h("a", { href: linkTo(above) }, name(above)))
    : null;
}

/**
 * @param {"job" | "timer"} kind @param {string} id @param {string} title
 * @param {import("../dom.js").Children} text @param {import("../dom.js").Children} facts
 * @param {import("../dom.js").Children} actions
 */
const card = (kind, id, title, text, facts, actions) =>
  h(
    "li.card",
    { key: `${kind} ${id}`, "data-kind": kind },
    h("span.sign", null, icon(kind === "job" ? "job" : "clock")),
    h(
      "div.card-body",
      null,
      h("p.card-text", { dir: "auto" }, text),
      h("p.why", null, h("strong", null, t(`${kind}.title`)), facts),
    ),
    h("div.card-actions", { role: "group", "aria-label": title }, actions),
  );

/** @param {Conversation} conversation @param {Job} job */
function jobCard(conversation, { id, name: title, state }) {
  const resume = () => conversation.command("POST", ["resume"], { lane: id });
  const cancel = () => conversation.command("POST", ["jobs", id, "cancel"]);
  return card("job", id, title, h("a", { href: linkTo(id) }, title), stateBadge(state), [
    state !== "cancelling" && iconButton("trash", t("job.cancel"), cancel),
    state === "blocked" && h("a.button.small", { href: linkTo(id) }, t("job.open")),
    ["interrupted", "paused"].includes(state) &&
      button(t("action.resume"), resume, { class: "small" }),
  ]);
}

/** @param {Conversation} conversation @param {Timer} timer */
function timerCard(conversation, { name: title, text, lane, due, cron, timezone }) {
  const cancel = () => conversation.command("DELETE", ["timers", title]);
  const facts = [
    name(title),
    h("time", { datetime: due, title: due }, t("timer.due", { time: clock(due, "second") })),
    cron && h("code", { dir: "ltr" }, `${cron} ${timezone}`),
    laneChip(conversation, lane),
  ];
  const actions = iconButton("trash", t("timer.cancel"), cancel);
  return card("timer", title, title, excerpt(text), facts, actions);
}
