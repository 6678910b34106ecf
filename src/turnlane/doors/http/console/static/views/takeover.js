// Who has the conversation, and whom the composer writes to.

import { h } from "../dom.js";
import { preferences } from "../state/preferences.js";
import { clock, t } from "../words.js";
import { button } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { icon } from "./icons.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** @param {Record<string, string>} props */
export const takeOverButton = (props) =>
  button(t("takeover.take"), () => openDialog("takeover"), {
    key: "take",
    icon: "person",
    ...props,
  });

/** @param {Conversation} conversation @param {Takeover} takeover */
export function takeoverBar(conversation, { by, reason, until }) {
  const isAsked = by === null && reason !== null;
  const handBack = async () => {
    const status = await conversation.command("POST", ["hand-back"]);
    // What is written for the person stays before the operator's eyes.
    if (status && conversation.draft.isEmpty) conversation.writeTo(conversation.laneName, "agent");
  };
  const who = isAsked ? t("takeover.asked") : t("takeover.by", { name: by ?? t("kind.operator") });
  return h(
    "section.takeover",
    { "aria-label": t("attention.operator") },
    icon("person"),
    h(
      "div",
      null,
      h(
        "p",
        null,
        h("strong", null, who),
        until && ` ${t("takeover.until", { time: clock(until) })}`,
      ),
      h("p.hint", { dir: "auto" }, reason ?? t("takeover.text")),
    ),
    h(
      "div.actions",
      null,
      isAsked && takeOverButton({ class: "small primary" }),
      button(t("takeover.hand_back"), handBack, { key: "back", class: "small" }),
    ),
  );
}

/** @param {Conversation} conversation */
export function readerChoice(conversation) {
  if (!conversation.status?.takeover && !conversation.isPosting) return null;
  const choice = (/** @type {import("../state/draft.js").Reader} */ reader) =>
    h(
      "label",
      null,
      h("input", {
        type: "radio",
        name: "reader",
        checked: reader === conversation.draft.reader,
        onchange: () => conversation.writeTo(conversation.laneName, reader),
      }),
      h("span", null, t(`composer.to_${reader}`)),
    );
  return h(
    "div.modes.readers",
    { key: "readers", role: "radiogroup", "aria-label": t("composer.to") },
    choice("person"),
    choice("agent"),
  );
}

/** A post answers what its operator has seen, and nothing newer. @param {Conversation} conversation */
export function posting({ desk, awaitingPost, transcript, laneName }) {
  const read = transcript.items.findLast(
    ({ kind, lane }) => kind === "message" && lane === laneName,
  );
  const through = desk.newestSeen(awaitingPost) ?? read;
  return { through: through?.id, sender: preferences.name || undefined };
}
