import { h } from "../dom.js";
import { redraw } from "../redraw.js";
import { size, t } from "../words.js";
import {
  button,
  iconButton,
  knownState,
  name,
  problem,
  submitOnEnter,
  submitted,
} from "./controls.js";
import { icon } from "./icons.js";
import { jumpToEnd } from "./scroll.js";
import { posting, readerChoice } from "./takeover.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/draft.js").Draft} Draft
 */

/** @type {Mode[]} */
const MODES = ["queue", "fold", "now"];

/** @param {Conversation} conversation */
export function composer(conversation) {
  const { draft, lane, isPosting } = conversation;
  const isNote = !isPosting && Boolean(conversation.status?.takeover);
  const busy = lane && ["running", "asking", "joining", "waiting"].includes(knownState(lane.state));
  const send = async () => {
    conversation.tell(null);
    const sending = draft.send(isPosting || isNote ? { ...posting(conversation), isNote } : {});
    jumpToEnd(conversation);
    await sending;
    conversation.refresh();
  };
  return h(
    "form.composer",
    { onsubmit: submitted(send), "data-reader": draft.reader },
    readerChoice(conversation),
    problem(draft.problem),
    draft.files.length > 0 &&
      h(
        "div.attachments",
        null,
        draft.files.map((file) => attached(draft, file)),
      ),
    h("textarea", {
      id: "composer",
      rows: 1,
      dir: draft.text ? "auto" : null,
      "aria-label": t(isPosting ? "composer.post" : "composer.label"),
      placeholder: placeholder(conversation, Boolean(busy)),
      value: draft.text,
      mount: focusUnlessTouch,
      oninput: (/** @type {any} */ { target }) => draft.write(target.value),
      onkeydown: submitOnEnter,
    }),
    h(
      "div.composer-tools",
      null,
      picker(draft),
      isPosting
        ? h("span.hint", null, t("composer.answers"))
        : !isNote && modes(draft, conversation.status?.policy.when_busy),
      busy &&
        button(t("action.stop"), () => stop(conversation, lane), {
          key: "stop",
          icon: "stop",
          class: "compact stop",
        }),
      button(
        t(draft.retrying ? "action.retry" : isPosting ? "action.reply" : "action.send"),
        null,
        {
          key: draft.reader,
          type: "submit",
          icon: "up",
          class: "primary compact send",
          "aria-busy": draft.sending,
        },
      ),
    ),
  );
}

/** @param {Conversation} conversation @param {boolean} busy */
function placeholder({ lane, lanes, laneName, isPosting, status }, busy) {
  if (isPosting) return `${t("composer.post")}…`;
  if (status?.takeover) return t("composer.after_hand_back");
  if (lane?.state === "blocked") return t("error.recovery_required");
  if (lanes.length > 1) return t("composer.lane", { lane: laneName });
  return t(busy ? "composer.busy" : "composer.idle");
}

/** On a phone, focus would cover the conversation with a keyboard. @param {HTMLElement} element */
function focusUnlessTouch(element) {
  if (!matchMedia("(pointer: coarse)").matches) element.focus();
}

/** A Stop names the turn on the screen, so it cannot end one that began since. @param {Conversation} conversation @param {Lane} lane */
function stop(conversation, { turn }) {
  const shown = turn && (turn.state === "running" || turn.due) ? turn.id : undefined;
  conversation.command("POST", ["stop"], { lane: conversation.laneName, turn: shown });
}

/** @param {Draft} draft @param {Mode} [policyMode] */
function modes(draft, policyMode = "queue") {
  const choose = (/** @type {Mode} */ mode) => () => {
    draft.mode = mode;
    redraw();
  };
  return h(
    "div.modes",
    { role: "radiogroup", "aria-label": t("policy.when_busy") },
    MODES.map((mode) =>
      h(
        "label",
        { title: t(`mode.${mode}.text`) },
        h("input", {
          type: "radio",
          name: "mode",
          checked: mode === (draft.mode ?? policyMode),
          onchange: choose(mode),
        }),
        h("span", null, t(`mode.${mode}`)),
      ),
    ),
  );
}

/** @param {Draft} draft */
function picker(draft) {
  const onchange = (/** @type {any} */ { target }) => {
    draft.attach([...target.files]);
    target.value = "";
  };
  return [
    h("input", { id: "files", type: "file", multiple: true, hidden: true, onchange }),
    iconButton("attach", t("action.attach"), () => document.getElementById("files")?.click()),
  ];
}

/** Handlers that attach files which are dropped or pasted. @param {Draft} draft */
export function takingFiles(draft) {
  /** @param {Event} event @param {DataTransfer | null} transfer */
  const take = (event, transfer) => {
    // An office program copies a picture of a text along with it, and the text is what was meant.
    if (!transfer?.files.length || transfer.types.includes("text/plain")) return;
    event.preventDefault();
    draft.attach([...transfer.files]);
  };
  return {
    ondragover: (/** @type {DragEvent} */ event) =>
      void (event.dataTransfer?.types.includes("Files") && event.preventDefault()),
    ondrop: (/** @type {DragEvent} */ event) => take(event, event.dataTransfer),
    onpaste: (/** @type {ClipboardEvent} */ event) => take(event, event.clipboardData),
  };
}

/** @param {Draft} draft @param {import("../state/draft.js").DraftFile} attachment */
const attached = (draft, { id, file }) =>
  h(
    "span.file",
    { key: id },
    icon("file"),
    name(file.name),
    h("span.hint", null, size(file.size)),
    iconButton("close", t("composer.remove", { name: file.name }), () => draft.detach([id])),
  );

/** A text that was meant for the agent goes into the agent's draft. @param {Conversation} conversation @param {string} lane @param {string} text */
export function putInComposer(conversation, lane, text) {
  conversation.writeTo(lane, "agent");
  if (text) conversation.draft.putBack(text);
  document.getElementById("composer")?.focus();
}

/** For a scrap whose message or question has gone. @param {Conversation} conversation @param {import("../state/scraps.js").Scraps} scraps @param {string} id */
export function strandedActions(conversation, scraps, id) {
  const putBack = () => {
    const { lane, text } = scraps.get(id) ?? { lane: conversation.laneName, text: "" };
    putInComposer(conversation, lane, text);
    scraps.set(id, null);
  };
  return h(
    "div.actions",
    { key: "stranded" },
    button(t("action.discard"), () => scraps.set(id, null), { class: "small" }),
    button(t("queue.put_back"), putBack, { class: "small" }),
  );
}
