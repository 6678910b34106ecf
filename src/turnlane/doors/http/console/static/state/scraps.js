// What a person is typing outside the composer: edits of queued messages, and answers. Each stays,
// through a reload too, until the server has it or the person gives it up.

import { redraw } from "../redraw.js";
import { recall, remember } from "./storage.js";

/** `about` is the question that an answer is for. @typedef {{lane: string, text: string, about?: string}} Scrap */

export class Scraps {
  /** @type {Map<string, Scrap>} */
  #all;

  /** @param {"edits" | "answers"} kind @param {string} conversation */
  constructor(kind, conversation) {
    this.name = `${kind} ${conversation}`;
    this.#all = new Map(recall(this.name));
  }

  /** @param {string} id Of its message or its question. */
  get(id) {
    return this.#all.get(id);
  }

  /** Those of a lane whose message or question has gone. @param {string} lane @param {{id: string}[]} present */
  stranded(lane, present) {
    const isPresent = (/** @type {string} */ id) => present.some((each) => each.id === id);
    return [...this.#all].filter(([id, scrap]) => scrap.lane === lane && !isPresent(id));
  }

  /** Null gives it up. @param {string} id @param {Scrap | null} scrap */
  set(id, scrap) {
    // Another tab may have stored others since.
    const stored = new Map(recall(this.name));
    for (const each of [stored, this.#all]) scrap ? each.set(id, scrap) : each.delete(id);
    remember(this.name, stored.size ? [...stored] : null);
    redraw();
  }
}
