// The unread entries of a lane, as cards: why each waits, and what a person can do about it.

import { h } from "../dom.js";
import { redraw } from "../redraw.js";
import { announce, clock, excerpt, t, tOr } from "../words.js";
import { attachments } from "./attachments.js";
import {
  button,
  countChips,
  focus,
  iconButton,
  name,
  submitOnEnter,
  submitted,
} from "./controls.js";
import { icon } from "./icons.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** @param {Conversation} conversation */
export function queue(conversation) {
  const { lane, status } = conversation;
  if (!status || !lane?.queue.length) return null;
  const unlisted = lane.queued + lane.held + lane.events + lane.feedback - lane.queue.length;
  const release = () => conversation.command("POST", ["release"], { lane: conversation.laneName });
  return h(
    "section.queue",
    { "aria-labelledby": "queue-title" },
    h(
      "header",
      null,
      h(
        "h2",
        { id: "queue-title" },
        t("queue.title", { n: lane.queued + lane.held, capacity: status.policy.capacity }),
      ),
      countChips(lane),
      lane.held > 0 &&
        lane.state !== "blocked" &&
        button(t("action.release"), release, { class: "small", title: t("queue.release.text") }),
    ),
    h(
      "ol",
      { tabindex: lane.queued + lane.held ? null : 0 },
      lane.queue.map((entry) => card(conversation, lane, entry)),
      unlisted > 0 && h("li.hint", null, t("queue.more", { n: unlisted })),
    ),
  );
}

/** @param {Lane} lane @param {Message} entry */
function reason(lane, { state, waiting_for: why, due, mode }) {
  if (state === "held") return t(why === "resolution" ? "wait.resolution" : "wait.held");
  if (why === "turn" && mode === "fold" && lane.state === "running") return t("wait.fold");
  const text = tOr(`wait.${why}`, why ?? "");
  return due ? `${text} · ${clock(due, "second")}` : text;
}

/** @param {Conversation} conversation @param {Lane} lane @param {Message} entry */
function card(conversation, lane, entry) {
  const { kind, state } = entry;
  const { editing } = conversation;
  const author = entry.sender ?? entry.source;
  const sign = kind !== "message" ? icon(kind) : state === "held" ? icon("held") : h("span.dot");
  return h(
    "li.card",
    { key: entry.id, "data-state": state, "data-kind": kind },
    h("span.sign", null, sign),
    editing?.id === entry.id
      ? editor(conversation, entry, editing)
      : [
          h(
            "div.card-body",
            null,
            entry.text && h("p.card-text", { dir: "auto" }, excerpt(entry.text)),
            attachments(conversation, entry.attachments),
            h(
              "p.why",
              null,
              h("strong", null, t(kind === "message" ? `entry.${state}` : `kind.${kind}`)),
              author && name(author),
              h("span", null, reason(lane, entry)),
            ),
          ),
          kind === "message" && actions(conversation, lane, entry),
        ],
  );
}

/** @param {Conversation} conversation @param {Lane} lane @param {Message} message */
function actions(conversation, lane, message) {
  const path = ["messages", message.id];
  const edit = () => {
    conversation.editing = { id: message.id, text: message.text };
    redraw();
  };
  const discard = async () => {
    const withdrawn = await conversation.command("DELETE", path);
    if (withdrawn) conversation.tell({ says: t("queue.discarded"), text: withdrawn.text });
  };
  const sendNow = () => conversation.command("POST", [...path, "send-now"]);
  return h(
    "div.card-actions",
    { role: "group", "aria-label": excerpt(message.text, 60) || t("chat.attachment") },
    moveButton(conversation, lane, message, "up"),
    moveButton(conversation, lane, message, "down"),
    iconButton("edit", t("action.edit"), edit),
    iconButton("trash", t("action.discard"), discard),
    lane.state !== "blocked" &&
      button(t("action.send_now"), sendNow, { class: "small", title: t("mode.now.text") }),
  );
}

/** @param {Conversation} conversation @param {Lane} lane @param {Message} message @param {"up" | "down"} way */
function moveButton(conversation, lane, message, way) {
  const messages = lane.queue.filter(({ kind }) => kind === "message");
  const to = messages.indexOf(message) + (way === "up" ? -1 : 1);
  const neighbour = messages[to];
  const move = async () => {
    // Down is the neighbour moving up, which needs no sight of what lies past the listed cards.
    const [first, second] = way === "up" ? [message, neighbour] : [neighbour, message];
    const moved = await conversation.command("PATCH", ["messages", first.id], {
      before: second.id,
    });
    if (moved) announce(t("queue.moved", { n: to + 1 }));
  };
  // Not `disabled`, which would drop the keyboard's place when a card reaches an end.
  return iconButton(way, t(`action.move_${way}`), neighbour ? move : null, {
    "aria-disabled": !neighbour,
  });
}

/** @param {Conversation} conversation @param {Message} message @param {{text: string}} editing */
function editor(conversation, message, editing) {
  const close = () => {
    conversation.editing = null;
    redraw();
  };
  const save = async () => {
    const { text } = editing;
    close();
    if (await conversation.command("PATCH", ["messages", message.id], { text })) return;
    if (conversation.note) conversation.tell({ ...conversation.note, text });
  };
  return h(
    "form.editor",
    { onsubmit: submitted(save) },
    h("textarea", {
      dir: "auto",
      rows: 2,
      required: !message.attachments.length,
      "aria-label": t("action.edit"),
      value: editing.text,
      mount: focus,
      oninput: (/** @type {any} */ { target }) => (editing.text = target.value),
      onkeydown: (/** @type {KeyboardEvent} */ event) =>
        event.key === "Escape" ? close() : submitOnEnter(event),
    }),
    h(
      "div.actions",
      null,
      button(t("action.cancel"), close, { class: "small" }),
      button(t("action.save"), null, { type: "submit", class: "small primary" }),
    ),
  );
}
