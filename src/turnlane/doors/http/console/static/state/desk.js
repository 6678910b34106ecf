// What only an operator needs of the open conversation: what has not gone out, why it is set aside,
// and which of its waiting messages they have seen.

import { call, find, route, withQuery } from "../api.js";

const LISTED_ROWS = 50;
/** A message that has been on the screen for less than this may not have been read. */
const READING_MS = 1500;

export class Desk {
  /** @type {Delivery[]} */
  outbox = [];
  /** Why it is set aside. */
  trouble = "";
  /** When each waiting message came into sight. @type {Map<string, number>} */
  #inSight = new Map();
  /** Those that have been in sight for long enough. @type {Set<string>} */
  #seen = new Set();

  /** @param {string} conversation */
  constructor(conversation) {
    this.conversation = conversation;
  }

  /** @param {Status | null} status */
  async read(status) {
    const path = withQuery(route(this.conversation, "outbox"), { limit: LISTED_ROWS });
    const hasRows = status && (status.outbox.pending || status.attention.includes("undelivered"));
    // An operator who is confined may be refused these, and still has the rest.
    const page = hasRows && (await find(path).catch(() => null));
    this.outbox = page ? page.items : [];
    const isAside = status?.attention.includes("trouble");
    /** @type {{conversation: string, cause: string}[]} */
    const troubles = isAside ? (await call("GET", "overview").catch(() => null))?.troubles : [];
    this.trouble = troubles?.find((each) => each.conversation === this.conversation)?.cause ?? "";
  }

  /** @param {Message[]} messages Those that are on the screen now. */
  noteInSight(messages) {
    const now = performance.now();
    for (const [id, since] of this.#inSight) if (now - since >= READING_MS) this.#seen.add(id);
    this.#inSight = new Map(messages.map(({ id }) => [id, this.#inSight.get(id) ?? now]));
  }

  /** The last of the leading messages that the operator has had time to read. @param {Message[]} messages */
  newestSeen(messages) {
    const isUnseen = (/** @type {Message} */ { id }) =>
      !this.#seen.has(id) && performance.now() - (this.#inSight.get(id) ?? Infinity) < READING_MS;
    const unseen = messages.findIndex(isUnseen);
    return messages.slice(0, unseen < 0 ? undefined : unseen).at(-1);
  }
}
