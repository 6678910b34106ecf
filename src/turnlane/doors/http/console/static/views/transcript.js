import { h, reuse } from "../dom.js";
import { redraw } from "../redraw.js";
import { excerpt, t, tOr, wording } from "../words.js";
import { attachments } from "./attachments.js";
import { button, labelledData, name, time } from "./controls.js";
import { icon } from "./icons.js";
import { editButton, lastTurn, rewindableFrom } from "./rewinding.js";
import { jumpToEnd, onScroll } from "./scroll.js";
import { turnPanels } from "./panels.js";
import { activity, answered, laneChip, prose, working } from "./turn.js";
import { ideas } from "./welcome.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/transcript.js").ShownItem} ShownItem
 */

const FOLDED_CHARACTERS = 4000;

/** Long texts that the person has unfolded. @type {WeakSet<ShownItem>} */
const unfolded = new WeakSet();

/** @param {Conversation} conversation */
export function transcript(conversation) {
  const { items, hasOlder, hasNewer, pinned } = conversation.transcript;
  const { updates, lanes } = conversation;
  const from = rewindableFrom(conversation);
  const inputs = [wording(), from, lanes.length, updates?.last, updates?.items.length];
  const lastOfTurn = new Map(items.map((item) => [item.turn, item]));
  const ended = new Set(items.filter(isAgents).map((item) => item.turn));
  const waiting = hasNewer ? [] : conversation.awaitingPost;
  conversation.desk.noteInSight(pinned && !document.hidden ? waiting : []);
  const open = lanes.filter(
    ([, { turn, state }]) =>
      turn &&
      state !== "idle" &&
      ["running", "interrupted"].includes(turn.state) &&
      !ended.has(turn.id),
  );
  const live = open.filter(([, { turn }]) => turn?.state === "running");
  /** A turn that said nothing may still have used tools. @param {ShownItem} item */
  const endsSilentTurn = (item) =>
    item.turn &&
    lastOfTurn.get(item.turn) === item &&
    !ended.has(item.turn) &&
    !open.some(([, { turn }]) => turn?.id === item.turn);
  return h(
    "div.reading",
    null,
    h(
      "div.transcript",
      // A log is read aloud as it grows, older pages too; replies are announced one by one instead.
      {
        id: "transcript",
        role: "log",
        "aria-live": "off",
        "aria-label": t("chat.transcript"),
        tabindex: 0,
        onscroll: () => onScroll(conversation),
      },
      h(
        "div.items",
        null,
        hasOlder &&
          button(t("chat.older"), () => conversation.turnPage("readOlder"), {
            class: "small older",
          }),
        conversation.loaded &&
          !items.length &&
          !lanes.some(([, { queue }]) => queue.length) &&
          beginning(conversation),
        items.map((item) => [
          reuse(item, [...inputs, unfolded.has(item), conversation.turns.get(item.turn)], () =>
            itemView(conversation, item, from),
          ),
          endsSilentTurn(item) && record(conversation, item.turn),
        ]),
        !hasNewer && [
          lastTurn(conversation, from),
          live.map(([id, lane]) => working(conversation, id, lane)),
          turnPanels(conversation, ended),
          waiting.map((message) => awaitingPost(conversation, message)),
        ],
      ),
    ),
    !pinned &&
      button(t("chat.latest"), () => jumpToEnd(conversation), {
        icon: "down",
        class: "small latest",
      }),
  );
}

/** @param {Item} item */
const isAgents = ({ kind, turn }) => turn !== null && (kind === "reply" || kind === "partial");

/** What a turn did that is no item. @param {Conversation} conversation @param {string | null} id */
function record(conversation, id) {
  const latest = conversation.lanes.find(([, { turn }]) => turn?.id === id)?.[1].turn;
  const turn = latest ?? conversation.turns.get(id);
  const isInPanel = conversation.lanes.some(([, { failed }]) => failed?.id === id);
  return [
    activity(conversation, id),
    answered(turn?.questions ?? []),
    turn?.error &&
      !isInPanel &&
      h(
        "details.tool",
        { key: `error ${id}`, "data-tool": "failed" },
        h("summary", null, icon("alert"), t("turn.error")),
        labelledData(t("turn.error"), turn.error),
      ),
  ];
}

/** @param {Conversation} conversation @param {Message} message */
const awaitingPost = (conversation, { id, sender, text, created, attachments: files }) =>
  h(
    "article.item",
    { key: `waiting ${id}`, "data-kind": "message", "data-waiting": true },
    h(
      "header",
      null,
      sender && h("strong", null, name(sender)),
      h("span.chip.needs-you", null, t("takeover.waiting")),
      time(created),
    ),
    text && prose({ text }),
    attachments(conversation, files),
  );

/** What a timer's or a job's event, or a post, says of itself. @param {ShownItem} item */
function facts({ kind, source, meta }) {
  if (kind === "reply" && meta.unsent)
    return h("span.chip.needs-you", { title: tOr(`cause.${meta.unsent}`, "") }, t("chat.unsent"));
  const own = kind === "event" && (source === "timer" || source === "job") && meta[source];
  if (typeof own !== "string") return null;
  return [
    h("code", null, name(own)),
    typeof meta.outcome === "string" && h("span", null, tOr(`job.${meta.outcome}`, "")),
  ];
}

/** @param {Conversation} conversation */
const beginning = ({ status }) =>
  h("div.beginning", null, h("h2", null, t(status ? "chat.empty" : "chat.missing")), ideas());

/** @param {Conversation} conversation @param {ShownItem} item @param {number} from Where a rewind can reach. */
function itemView(conversation, item, from) {
  const { kind, rewound, text } = item;
  const props = { key: item.position, "data-kind": kind, "data-rewound": rewound };
  const rewoundChip = rewound && h("span.chip", null, t("chat.rewound"));
  if (kind === "reset" || kind === "rewind") {
    const rule = h("p.rule", null, icon("reset"), t(`kind.${kind}`), " ", time(item.created));
    return h("div.item", props, rule, text && h("p.hint", { dir: "auto" }, text));
  }
  if (kind === "summary") {
    const title = h("summary", null, t("kind.summary"), " ", rewoundChip, " ", time(item.created));
    return h("details.item", props, title, body(conversation, item));
  }
  const isPost = kind === "reply" && item.turn === null;
  const author = item.sender ?? (kind === "event" ? item.source : null);
  const sign = kind === "event" || kind === "feedback" || kind === "notice" ? icon(kind) : null;
  return h(
    "article.item",
    { ...props, "data-post": isPost },
    h(
      "header",
      null,
      sign,
      (kind !== "message" || !author) &&
        h("strong", null, isPost ? t("kind.operator") : tOr(`kind.${kind}`, kind)),
      kind === "event" && item.sender && item.source && name(item.source),
      author && h(kind === "message" ? "strong" : "span", null, name(author)),
      facts(item),
      laneChip(conversation, item.lane),
      rewoundChip,
      time(item.created),
      kind === "message" &&
        item.turn &&
        !rewound &&
        item.position > from &&
        editButton(conversation, item),
    ),
    isAgents(item) && record(conversation, item.turn),
    item.text && body(conversation, item),
    attachments(conversation, item.attachments),
  );
}

/** @param {Conversation} conversation @param {ShownItem} item */
function body(conversation, item) {
  const long = item.text.length > (item.html ? 5 : 1) * FOLDED_CHARACTERS;
  if (!long || unfolded.has(item)) return prose(item);
  const unfold = () => {
    unfolded.add(item);
    conversation.transcript.pinned = false;
    redraw();
  };
  return [
    prose({ text: excerpt(item.text, FOLDED_CHARACTERS) }),
    button(t("chat.show_all"), unfold, { class: "small" }),
  ];
}
