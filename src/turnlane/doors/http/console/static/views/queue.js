// The unread entries of a lane, as cards: why each waits, and what a person can do about it.

import { h } from "../dom.js";
import { isStalled } from "../state/conversations.js";
import { announce, clock, excerpt, t, tOr } from "../words.js";
import { attachments } from "./attachments.js";
import { strandedActions } from "./composer.js";
import {
  button,
  countChips,
  focus,
  iconButton,
  name,
  problem,
  scrapField,
  submitOnEnter,
  submitted,
} from "./controls.js";
import { icon } from "./icons.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/scraps.js").Scrap} Scrap
 */

/** @param {Conversation} conversation */
export function queue(conversation) {
  const { lane, status, edits, awaitingPost } = conversation;
  if (!status || !lane) return null;
  const stranded = edits.stranded(conversation.laneName, lane.queue);
  const entries = lane.queue.filter(
    (entry) => edits.get(entry.id) || !awaitingPost.includes(entry),
  );
  if (!entries.length && !stranded.length) return null;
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
      (lane.held > 0 || isStalled(lane)) &&
        lane.state !== "blocked" &&
        button(t("action.release"), release, { class: "small", title: t("queue.release.text") }),
    ),
    h(
      "ol",
      { tabindex: lane.queued + lane.held ? null : 0 },
      stranded.map(([id, scrap]) =>
        h("li.card", { key: id }, h("span.sign"), editor(conversation, id, scrap)),
      ),
      entries.map((entry) => card(conversation, lane, entry)),
      unlisted > 0 && h("li.hint", null, t("queue.more", { n: unlisted })),
    ),
  );
}

/** A card that joins a list is scrolled to, unless the person is typing there. @param {HTMLElement} card */
function showIfNew(card) {
  const list = /** @type {HTMLElement} */ (card.parentElement);
  if (list.dataset.shown && !list.querySelector("textarea"))
    card.scrollIntoView({ block: "nearest" });
  queueMicrotask(() => (list.dataset.shown = "yes"));
}

/** @param {Lane} lane @param {Message} entry */
function reason(lane, { state, waiting_for: why, due, mode }) {
  if (state === "held") return t(why === "resolution" ? "wait.resolution" : "wait.held");
  // Only a turn's first attempt folds.
  const folds = mode === "fold" && lane.state === "running" && lane.turn?.attempt === 1;
  if (why === "turn" && folds) return t("wait.fold");
  const text = tOr(`wait.${why}`, why ?? "");
  return due ? `${text} · ${clock(due, "second")}` : text;
}

/** @param {Conversation} conversation @param {Lane} lane @param {Message} entry */
function card(conversation, lane, entry) {
  const { kind, state } = entry;
  const scrap = conversation.edits.get(entry.id);
  const author = entry.sender ?? entry.source;
  const sign = kind !== "message" ? icon(kind) : state === "held" ? icon("held") : h("span.dot");
  return h(
    "li.card",
    { key: entry.id, "data-state": state, "data-kind": kind, mount: showIfNew },
    h("span.sign", null, sign),
    scrap
      ? editor(conversation, entry.id, scrap, entry)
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
  const edit = () => conversation.edits.set(message.id, { lane: message.lane, text: message.text });
  const discard = async () => {
    const discarded = await conversation.command("DELETE", path);
    if (discarded) conversation.tell({ says: t("queue.discarded"), discarded });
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

/** With no `message`, that has left the queue, and the field stays under the person's hands. @param {Conversation} conversation @param {string} id @param {Scrap} scrap @param {Message} [message] */
function editor(conversation, id, scrap, message) {
  const { edits } = conversation;
  const close = () => edits.set(id, null);
  const save = async () => {
    const { text } = edits.get(id) ?? scrap;
    if (!message) return;
    if (!text.trim() && !message.attachments.length)
      return conversation.tell({ says: t("queue.blank"), failed: true });
    const saved = await conversation.command("PATCH", ["messages", id], { text });
    if (saved && edits.get(id)?.text === text) close();
  };
  return h(
    "form.editor",
    { onsubmit: submitted(save) },
    !message && problem(t("queue.edit_too_late")),
    scrapField(edits, id, scrap, {
      rows: 2,
      "aria-label": t("action.edit"),
      mount: focus,
      onkeydown: (/** @type {KeyboardEvent} */ event) =>
        event.key === "Escape" ? close() : submitOnEnter(event),
    }),
    message
      ? h(
          "div.actions",
          null,
          button(t("action.cancel"), close, { class: "small" }),
          button(t("action.save"), null, { type: "submit", class: "small primary" }),
        )
      : strandedActions(conversation, edits, id),
  );
}
