// A conversation's numbered updates: the timeline, and the tool activity of its turns.

import { route, stream, withQuery } from "../api.js";

const PAGE = 300;
const KEPT = 3000;
const CATCH_UP_MS = 10_000;
const SHOWN = ["turn.activity", "step.resolved", "timer.set", "job.started"];
const ENDS = ["turn.completed", "turn.interrupted", "turn.failed", "turn.retrying"];

/**
 * @typedef {Update & {seq: number, at: string}} Stored
 * @typedef {{name: string, did?: string, state?: string, input?: unknown, output?: unknown}} Activity
 */

export class Updates {
  /** Oldest first, with no gaps. @type {Stored[]} */
  items = [];
  /** The `seq` that the stream goes on from. */
  last = 0;
  /** The server may still have the updates after this `seq`, and has none before. */
  #floor = 0;
  /** @type {Map<string, Map<unknown, Activity>> | null} */
  #activity = null;

  /** @param {string} conversation @param {number} seq Its present `seq`. @param {(update: Update) => void} onUpdate */
  constructor(conversation, seq, onUpdate) {
    this.path = route(conversation, "updates");
    this.last = Math.max(0, seq - PAGE);
    this.onUpdate = onUpdate;
  }

  /** The `seq` just before the first item. */
  get #start() {
    return this.last - this.items.length;
  }

  get hasEarlier() {
    return this.items.length < KEPT && this.#start > this.#floor;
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

  /** The server does not say where its pruned updates end, so past that point this bisects. */
  async readEarlier() {
    let after = Math.max(this.#floor, this.#start - PAGE);
    for (let bisecting = false; this.hasEarlier; after = (this.#floor + this.#start) >>> 1) {
      const end = this.#start;
      const earlier = await this.#between(after, end);
      if (end !== this.#start) return;
      if (earlier) this.items = [...earlier, ...this.items];
      else this.#floor = after + 1;
      this.#activity = null;
      bisecting ||= !earlier;
      if (!bisecting) return;
    }
  }

  /** Null if they are not all kept. @param {number} after @param {number} end */
  async #between(after, end) {
    /** @type {Stored[]} */
    const found = [];
    const signal = AbortSignal.timeout(CATCH_UP_MS);
    for await (const updates of stream(withQuery(this.path, { after }), signal)) {
      if (updates.some(({ type }) => type === "reload")) break;
      found.push(...updates.filter(({ seq }) => seq <= end));
      if (found.length === end - after) return found;
    }
    return null;
  }

  /** What `turn` emitted, with the reports on one tool call merged. @param {string | null} turn */
  activityOf(turn) {
    this.#activity ??= activityByTurn(this.items);
    return [...(this.#activity.get(turn ?? "")?.values() ?? [])];
  }

  /** @param {Update} update */
  #take(update) {
    const { type, seq } = update;
    if (seq !== undefined && type === "reload") this.#restart(seq);
    else if (seq !== undefined) {
      if (seq <= this.last) return;
      if (type === "conversation.deleted") {
        this.items = [];
        this.#floor = seq - 1;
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
    this.#floor = 0;
    this.last = seq;
    this.#activity = null;
  }
}

/** @param {Stored[]} updates */
function activityByTurn(updates) {
  /** @type {Map<string, Map<unknown, Activity>>} */
  const turns = new Map();
  /** The turn that runs in each lane. @type {Map<unknown, string>} */
  const running = new Map();
  for (const update of updates) {
    const { type, lane, name = "", data, seq, turn = running.get(lane) ?? "" } = update;
    if (type === "turn.started") running.set(lane, turn);
    else if (ENDS.includes(type)) running.delete(lane);
    if (!turn || !SHOWN.includes(type)) continue;
    const calls = turns.get(turn) ?? new Map();
    turns.set(turn, calls);
    if (type === "step.resolved") resolve(calls, update);
    else if (type !== "turn.activity") calls.set(seq, { name, did: type });
    else if (name === "tool" && typeof data?.id === "string") {
      const merged = { name, ...calls.get(data.id), ...data, did: undefined };
      calls.set(data.id, { ...merged, name: String(merged.name) });
    } else calls.set(seq, { name, output: data });
  }
  return turns;
}

/** An adapter's step is named after its call, and ends with the call's id. @param {Map<unknown, Activity>} calls @param {Stored} update */
function resolve(calls, { name = "", outcome, seq }) {
  const [id, call] = [...calls].findLast(
    ([id, call]) => call.state === "started" && (call.name === name || name.endsWith(` ${id}`)),
  ) ?? [seq, { name }];
  calls.set(id, { ...call, state: `resolved.${outcome}` });
}
