// Regenerate and Edit, each of which is a rewind.

import { h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { t } from "../words.js";
import { button, iconButton } from "./controls.js";
import { openDialog } from "./dialogs.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** The first position that a rewind can reach now. @param {Conversation} conversation */
export function rewindableFrom({ id, lanes, transcript, status }) {
  const isAtRest = lanes.every(([, { state }]) => state === "idle" || state === "interrupted");
  if (!isAtRest || status?.takeover || transcript.hasNewer || conversations.parentOf(id))
    return Infinity;
  return transcript.items.findLast(({ kind }) => kind === "reset")?.position ?? 0;
}

/** @param {Conversation} conversation @param {Item} item */
export function editButton(conversation, item) {
  const edit = () => {
    conversation.rewriting = item;
    openDialog("rewrite");
  };
  return iconButton("edit", t("action.rewrite"), edit, { class: "aside" });
}

/** Under the newest turn, so that a click takes back nothing else. @param {Conversation} conversation @param {number} from */
export function lastTurn(conversation, from) {
  const { items } = conversation.transcript;
  const last = items.findLast(({ kind }) => kind !== "summary");
  const turn = conversation.lanes.find(([, lane]) => lane.turn?.id === last?.turn)?.[1].turn;
  if (!last || last.rewound || turn?.state !== "completed") return null;
  const asked = items.find((item) => item.turn === turn.id && item.kind === "message");
  const again = () => conversation.command("POST", ["rewind"], { turn: turn.id, again: true });
  const { usage } = turn;
  return h(
    "div.actions.last-turn",
    { key: `after ${turn.id}` },
    asked &&
      asked.position > from &&
      button(t("action.regenerate"), again, { icon: "feedback", class: "small quiet" }),
    usage &&
      h(
        "span.hint",
        null,
        t("turn.usage", { input: usage.input_tokens, output: usage.output_tokens }),
      ),
  );
}
