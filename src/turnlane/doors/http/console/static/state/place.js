// Where the person is: the fragment of the URL, and what is open on top of it.

import { redrawNow } from "../redraw.js";
import { Conversation } from "./conversation.js";
import { share } from "./stream-share.js";

/** @typedef {"new" | "settings" | "policy" | "reset" | "delete" | "rewrite" | "takeover"} DialogName */

export const place = {
  /** A phone shows the list at `#/`, where a wide screen has room for the board beside it. */
  board: false,
  /** @type {Conversation | null} */
  conversation: null,
  timeline: false,
  /** @type {DialogName | null} */
  dialog: null,
};

export const BOARD = "#/board";
export const HOME = "#/";

/** @param {string} conversation */
export const linkTo = (conversation) => `#/c/${encodeURIComponent(conversation)}`;

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

function conversationInUrl() {
  try {
    return decodeURIComponent(/^#\/c\/(.+)/.exec(location.hash)?.[1] ?? "");
  } catch {
    return "";
  }
}

export function followUrl() {
  const id = conversationInUrl();
  place.board = location.hash === BOARD;
  if (id !== place.conversation?.id) {
    place.conversation?.close();
    place.conversation = id ? new Conversation(id) : null;
    place.dialog = null;
    if (id) share.claim();
  }
  redrawNow();
}
