// A conversation's numbered updates: the timeline, and the tool activity of its turns.

import { route, stream, withQuery } from "../api.js";

const PAGE = 300;
const KEPT = 3000;
const CATCH_UP_MS = 10_000;

/**
 * @typedef {Update & {seq: number, at: string}} Stored
 * @typedef {{name: string, state?: string, input?: unknown, output?: unknown}} Activity
 */

export class Updates {
  /** Oldest first, with no gaps. @type {Stored[]} */
  items = [];
  /** The `seq` that the stream goes on from. */
  last = 0;
  #oldestKept = 1;
  /** @type {Map<string, Map<unknown, Activity>> | null} */
  #activity = null;

  /** @param {string} conversation @param {number} seq Its present `seq`. @param {(update: Update) => void} onUpdate */
  constructor(conversation, seq, onUpdate) {
    this.path = route(conversation, "updates");
    this.last = Math.max(0, seq - PAGE);
    this.onUpdate = onUpdate;
  }

  get hasEarlier() {
    return this.items.length < KEPT && this.items[0]?.seq > this.#oldestKept;
  }

  /** Reads until `signal` aborts, or `last` reaches `until`. @param {AbortSignal} signal */
  async follow(signal, until = Infinity) {
    for await (const updates of stream(withQuery(this.path, { after: this.last }), signal)) {
      for (const update of updates) this.#take(update);
      if (this.items.length > KEPT) this.items = this.items.slice(-KEPT);
      if (this.last >= until) return;
    }
  }

  /** Reads up to `seq`, and gives the connection back. @param {number} seq */
  async catchUp(seq) {
    if (this.last >= seq) return;
    if (seq - this.last > KEPT) this.#restart(seq - PAGE);
    await this.follow(AbortSignal.timeout(CATCH_UP_MS), seq);
  }

  async readEarlier() {
    if (!this.hasEarlier) return;
    const [first] = this.items;
    const path = withQuery(this.path, { after: Math.max(0, first.seq - 1 - PAGE) });
    /** @type {Stored[]} */
    const earlier = [];
    for await (const updates of stream(path, AbortSignal.timeout(CATCH_UP_MS))) {
      for (const update of updates) {
        if (update.type === "reload") this.#oldestKept = update.seq + 1;
        else if (update.seq < first.seq) earlier.push(update);
      }
      if (updates.some((update) => update.seq >= first.seq - 1)) break;
    }
    if (first === this.items[0]) this.items = [...earlier, ...this.items];
    this.#activity = null;
  }

  /** What `turn` emitted, with the reports on one tool call merged. @param {string | null} turn */
  activityOf(turn) {
    this.#activity ??= activityByTurn(this.items);
    return [...(this.#activity.get(turn ?? "")?.values() ?? [])];
  }

  /** @param {Update} update */
  #take(update) {
    const { type, seq } = update;
    if (seq !== undefined && type === "reload") {
      this.#restart(seq);
      this.#oldestKept = seq + 1;
    } else if (seq !== undefined) {
      if (seq <= this.last) return;
      if (type === "conversation.deleted") {
        this.items = [];
        this.#oldestKept = seq;
      }
      this.items.push(/** @type {Stored} */ (update));
      this.last = seq;
      this.#activity = null;
    }
    this.onUpdate(update);
  }

  /** @param {number} seq */
  #restart(seq) {
    this.items = [];
    this.last = seq;
    this.#activity = null;
  }
}

/** @param {Stored[]} updates */
function activityByTurn(updates) {
  /** @type {Map<string, Map<unknown, Activity>>} */
  const turns = new Map();
  for (const { type, turn = "", name = "", data, seq } of updates) {
    if (type !== "turn.activity") continue;
    const calls = turns.get(turn) ?? new Map();
    turns.set(turn, calls);
    if (name === "tool" && typeof data?.id === "string") {
      const merged = { name, ...calls.get(data.id), ...data };
      calls.set(data.id, { ...merged, name: String(merged.name) });
    } else calls.set(seq, { name, output: data });
  }
  return turns;
}
