// Keeps the transcript still under the reader: at its end if they are there, and otherwise on the
// item that they are reading, whatever is added or dropped above it.

import { redraw } from "../redraw.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

const AT_END_PX = 40;
const NEAR_EDGE_PX = 600;

/** Where this module last put the scroll, so that a person's own scrolling can be told apart. */
let placed = 0;

const scroller = () => document.getElementById("transcript");

/** @param {Element} element */
const below = (element) => element.scrollHeight - element.scrollTop - element.clientHeight;

/** @param {Conversation | null} conversation @param {() => void} draw */
export function keepingScroll(conversation, draw) {
  const before = scroller();
  if (conversation && before) notePlace(conversation, before);
  const pinned = conversation?.transcript.pinned;
  const edge = before?.getBoundingClientRect().top ?? 0;
  const items = before && !pinned ? [...before.querySelectorAll(".item")] : [];
  const anchor = items.find((item) => item.getBoundingClientRect().bottom > edge);
  const top = anchor?.getBoundingClientRect().top ?? 0;
  draw();
  const after = scroller();
  if (!after) return;
  if (pinned) after.scrollTop = after.scrollHeight;
  else if (anchor?.isConnected) {
    const shift = anchor.getBoundingClientRect().top - top;
    if (Math.abs(shift) >= 1) after.scrollTop += shift;
  }
  placed = after.scrollTop;
}

/** @param {Conversation} conversation @param {Element} element */
function notePlace({ transcript }, element) {
  if (!transcript.items.length || !element.clientHeight || Math.abs(element.scrollTop - placed) < 1)
    return;
  transcript.pinned = below(element) < AT_END_PX && !transcript.hasNewer;
}

/** @param {Conversation} conversation */
export function onScroll(conversation) {
  const element = scroller();
  if (!element) return;
  const { transcript } = conversation;
  const wasPinned = transcript.pinned;
  notePlace(conversation, element);
  if (transcript.pinned !== wasPinned) redraw();
  if (transcript.pinned || conversation.turningPage) return;
  if (transcript.hasOlder && element.scrollTop < NEAR_EDGE_PX) conversation.turnPage("readOlder");
  else if (transcript.hasNewer && below(element) < NEAR_EDGE_PX) conversation.turnPage("readNewer");
}

/** @param {Conversation} conversation */
export async function jumpToEnd(conversation) {
  if (conversation.transcript.hasNewer) await conversation.turnPage("readEnd");
  conversation.transcript.pinned = !conversation.transcript.hasNewer;
  placed = scroller()?.scrollTop ?? 0;
  redraw();
}
