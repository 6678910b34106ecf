// The small parts that several views share.

import { h } from "../dom.js";
import { server } from "../state/server.js";
import { WORKING } from "../state/conversations.js";
import { clock, excerpt, t } from "../words.js";
import { icon } from "./icons.js";

/** @typedef {import("./icons.js").IconName} IconName */

const JSON_CHARACTERS = 20_000;

/** @param {string} label @param {(() => unknown) | null} onclick @param {{icon?: IconName} & Record<string, any>} [more] */
export function button(label, onclick, { icon: name, ...props } = {}) {
  return h(
    "button.button",
    { type: "button", onclick, ...props },
    name && icon(name),
    h("span", null, label),
  );
}

/** @param {IconName} name @param {string} label @param {(() => unknown) | null} onclick @param {Record<string, any>} [props] */
export function iconButton(name, label, onclick, props) {
  const named = { "aria-label": label, title: label };
  return h("button.icon-button", { type: "button", ...named, onclick, ...props }, icon(name));
}

/** A form that the page handles itself. @param {(fields: FormData, event: SubmitEvent) => unknown} handle */
export const submitted = (handle) => (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  handle(new FormData(/** @type {HTMLFormElement} */ (event.target)), event);
};

/** Enter submits, Shift+Enter breaks the line, and Enter in an input method does neither. @param {KeyboardEvent} event */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  // A phone's keyboard has no Shift+Enter, so there the button sends.
  if (matchMedia("(hover: none) and (pointer: coarse)").matches) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** @param {HTMLElement} element */
export const focus = (element) => element.focus();

/** With the server away, nobody knows whether anything runs, and the page must not claim it. @param {Job["state"]} state */
export const knownState = (state) =>
  server.state === "offline" && [...WORKING, "asking"].includes(state) ? "unknown" : state;

/** @param {Job["state"]} state */
export function stateBadge(state) {
  const known = knownState(state);
  return h("span.state", { "data-state": known }, h("span.dot"), t(`state.${known}`));
}

/** Each reason for which a person is needed, but for one that the state's badge gives. @param {Attention[]} reasons @param {LaneState} state */
export const attentionChips = (reasons, state) =>
  reasons
    .filter((reason) => reason !== (state === "asking" ? "question" : state))
    .map((reason) => h("span.chip.needs-you", { key: reason }, t(`attention.${reason}`)));

/** A text that a person is typing, which is kept as they type. @param {import("../state/scraps.js").Scraps} scraps @param {string} id @param {import("../state/scraps.js").Scrap} scrap @param {Record<string, any>} props */
export const scrapField = (scraps, id, scrap, props) =>
  h("textarea", {
    dir: "auto",
    value: scrap.text,
    oninput: (/** @type {any} */ { target }) => scraps.set(id, { ...scrap, text: target.value }),
    onkeydown: submitOnEnter,
    ...props,
  });

/** @param {{queued: number, held: number}} counts */
export const countChips = ({ queued, held }) => [
  queued > 0 && h("span.chip.queued", null, t("count.queued", { n: queued })),
  held > 0 && h("span.chip.held", null, t("count.held", { n: held })),
];

/** An id or a name from outside, kept from reordering the words around it. @param {string} text */
export const name = (text) => h("bdi", null, text);

/** @param {string} at @param {"minute" | "second"} [precision] */
export const time = (at, precision) => h("time", { datetime: at, title: at }, clock(at, precision));

/** @param {string} label @param {unknown} value Text, or any JSON. */
export function labelledData(label, value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return h(
    "div.data",
    null,
    h("span.label", null, label),
    h("pre", { tabindex: 0, dir: "ltr" }, excerpt(text, JSON_CHARACTERS)),
  );
}

/** @param {string} text */
export const problem = (text) =>
  text && h("p.problem", { role: "alert" }, icon("alert"), h("span", null, text));

/** @param {string} label @param {import("../dom.js").View} control @param {string} [hint] */
export const field = (label, control, hint) =>
  h("label.field", null, h("span.label", null, label), control, hint && h("span.hint", null, hint));

/** @param {Record<string, any>} props @param {Record<string, string>} labels By value. */
export const select = (props, labels) =>
  h(
    "select",
    props,
    Object.entries(labels).map(([value, label]) => h("option", { value }, label)),
  );
