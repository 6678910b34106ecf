// The part of a transcript that is on the page. It slides as the person scrolls, and stays small.

import { find, route, withQuery } from "../api.js";
import { renderMarkdown } from "./markdown.js";

const PAGE = 50;
const KEPT = 200;
const PROSE = ["reply", "partial"];

/** @typedef {Item & {html?: string}} ShownItem */

export class Transcript {
  /** @type {ShownItem[]} */
  items = [];
  hasOlder = false;
  hasNewer = false;
  /** Whether the person is at the end, and so wants to stay there. */
  pinned = true;

  /** @param {string} conversation */
  constructor(conversation) {
    this.conversation = conversation;
  }

  // Each read returns a function that applies it, so that it can appear together with a status.

  async readEnd() {
    const { items, next } = await this.#page({ before: "end" });
    return () => {
      this.items = items;
      this.hasOlder = next !== null;
      this.hasNewer = false;
    };
  }

  async readOlder() {
    const { items, next } = await this.#page({ before: this.items[0]?.position ?? "end" });
    return () => {
      this.hasOlder = next !== null;
      this.hasNewer ||= items.length + this.items.length > KEPT;
      this.items = [...items, ...this.items].slice(0, KEPT);
    };
  }

  async readNewer() {
    const last = this.items.at(-1);
    if (!last) return this.readEnd();
    // The last item is read again: if it is another now, the conversation was deleted meanwhile.
    const { items, next } = await this.#page({ after: last.position - 1 }, last);
    const continues = items[0]?.id === last.id && items[0].created === last.created;
    // A rewind changes the items before it.
    const isRewound = items.slice(1).some(({ kind }) => kind === "rewind") && !this.hasNewer;
    if (!continues || isRewound || (next !== null && this.pinned && !this.hasNewer))
      return this.readEnd();
    return () => {
      const all = [...this.items, ...items.slice(1)];
      // New items never push out what a person has scrolled back to read.
      if (all.length > KEPT && !this.pinned && !this.hasNewer) return void (this.hasNewer = true);
      this.hasNewer = next !== null;
      this.hasOlder ||= all.length > KEPT;
      this.items = all.slice(-KEPT);
    };
  }

  /** @param {Record<string, string | number>} query @param {Item} [known] @returns {Promise<Page<ShownItem>>} */
  async #page(query, known) {
    const path = withQuery(route(this.conversation, "transcript"), { ...query, limit: PAGE });
    /** @type {Page<ShownItem>} */
    const page = (await find(path)) ?? { items: [], next: null };
    const fresh = page.items.filter((item) => item.position !== known?.position);
    // What a person wrote is not Markdown, and would lose its stars and underscores.
    await renderMarkdown(fresh.filter((item) => item.turn && PROSE.includes(item.kind)));
    return page;
  }
}
