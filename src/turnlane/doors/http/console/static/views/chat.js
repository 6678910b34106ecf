import { h } from "../dom.js";
import { redraw } from "../redraw.js";
import { conversations, needsYou, shownState } from "../state/conversations.js";
import { place } from "../state/place.js";
import { explain, t } from "../words.js";
import { fetchFile } from "./attachments.js";
import { background, parent } from "./background.js";
import { composer, putInComposer, takingFiles } from "./composer.js";
import { button, countChips, iconButton, name, problem, stateBadge } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { queue } from "./queue.js";
import { backToList } from "./sidebar.js";
import { takeOverButton, takeoverBar } from "./takeover.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

/** @param {Conversation} conversation */
export function chat(conversation) {
  const { status, lanes } = conversation;
  const showsTimeline = place.timeline && status !== null;
  return h(
    "main.chat",
    {
      key: conversation.id,
      class: showsTimeline && "with-timeline",
      ...takingFiles(conversation.draft),
    },
    h(
      "header.bar",
      null,
      backToList(),
      h(
        "div.title",
        null,
        h("h1", { tabindex: -1, title: conversation.id, dir: "auto" }, name(conversation.id)),
        status && stateBadge(shownState(lanes.map(([, { state }]) => state))),
      ),
      status && controls(conversation, status),
    ),
    h(
      "div.talk",
      null,
      lanes.length > 1 && laneChoice(conversation),
      transcript(conversation),
      h(
        "div.dock",
        null,
        parent(conversation),
        status && !status.attention.includes("undelivered") && outbox(status),
        background(conversation),
        queue(conversation),
        status?.takeover && takeoverBar(conversation, status.takeover),
        note(conversation),
        composer(conversation),
      ),
    ),
    showsTimeline && timeline(conversation, toggleTimeline),
  );
}

function toggleTimeline() {
  place.timeline = !place.timeline;
  redraw();
}

/** @param {Conversation} conversation @param {Status} status */
function controls(conversation, { policy, takeover }) {
  /** @param {"policy" | "reset" | "delete"} dialog */
  const opens = (dialog) => () => {
    document.getElementById("more")?.hidePopover();
    openDialog(dialog);
  };
  return [
    h(
      "button.switch",
      {
        type: "button",
        role: "switch",
        "aria-checked": policy.follow,
        title: t("chat.follow.text"),
        onclick: () => conversation.command("PATCH", ["policy"], { follow: !policy.follow }),
      },
      h("span.track"),
      t("chat.follow"),
    ),
    !takeover &&
      !conversations.parentOf(conversation.id) &&
      takeOverButton({ class: "quiet compact" }),
    button(t("timeline.title"), toggleTimeline, {
      icon: "clock",
      class: "quiet compact",
      "aria-expanded": place.timeline,
    }),
    iconButton("more", t("chat.more"), null, { popovertarget: "more" }),
    h(
      "div.menu",
      { id: "more", popover: "auto" },
      button(t("policy.title"), opens("policy"), { icon: "settings", class: "quiet" }),
      button(t("action.reset"), opens("reset"), { icon: "reset", class: "quiet" }),
      button(t("action.delete"), opens("delete"), { icon: "trash", class: "quiet erases" }),
    ),
  ];
}

/** @param {Conversation} conversation */
function laneChoice(conversation) {
  return h(
    "div.lanes",
    { role: "group", "aria-label": t("chat.lanes") },
    conversation.lanes.map(([id, lane]) =>
      h(
        "button.lane",
        {
          key: id,
          type: "button",
          "aria-pressed": id === conversation.laneName,
          onclick: () => conversation.writeTo(id),
          mount:
            id === conversation.laneName && ((/** @type {Element} */ tab) => tab.scrollIntoView()),
        },
        name(id),
        stateBadge(lane.state),
        lane.state === "idle" &&
          needsYou(lane) &&
          h("span.chip.needs-you", null, t("group.needs_you")),
        countChips(lane),
      ),
    ),
  );
}

/** @param {Status} status */
const outbox = ({ outbox: { pending, failed } }) =>
  pending + failed > 0 && h("p.outbox", null, t("chat.outbox", { pending, failed }));

/** @param {Conversation} conversation */
function note(conversation) {
  if (!conversation.note) return null;
  const { says, failed, discarded } = conversation.note;
  const putBack = async (/** @type {Message} */ { lane, text, attachments }) => {
    const stored = attachments.filter(({ size }) => size !== null);
    try {
      const files = await Promise.all(stored.map((file) => fetchFile(conversation, file)));
      conversation.tell(null);
      putInComposer(conversation, lane, text);
      conversation.draft.attach(files);
    } catch (error) {
      conversation.tell({ says: explain(error), failed: true, discarded });
    }
  };
  return h(
    "div.note",
    null,
    failed ? problem(says) : h("p", null, says),
    discarded && button(t("queue.put_back"), () => putBack(discarded), { class: "small" }),
    iconButton("close", t("action.dismiss"), () => conversation.tell(null)),
  );
}
