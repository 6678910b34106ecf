// The summaries behind the list and the board, newest first.

import { call, passOver, sleep, withQuery } from "../api.js";
import { redraw } from "../redraw.js";
import { server } from "./server.js";
import { chime } from "./sound.js";

const FIRST_PAGE = 100;
const PAGE = 1000;
// Past this many, older conversations are loaded only if they are not idle, or are searched for.
const KEPT = 20_000;
const RETRY_MS = 2000;

/** @type {LaneState[]} */
const NEEDS_YOU = ["asking", "blocked", "interrupted"];
/** @type {LaneState[]} */
export const WORKING = ["running", "joining", "waiting"];
/** @type {Record<string, string>[]} */
const NOT_IDLE = [{ attention: "any" }, { held: "true" }, ...WORKING.map((state) => ({ state }))];

/**
 * @typedef {"working" | "needs_you" | "idle"} Group
 * @typedef {Summary & {time: number, listing: number, shown: LaneState, group: Group}} Row
 */

/** One state for many lanes: a lane that needs a person is never hidden by one that works. @param {LaneState[]} states */
export const shownState = (states) =>
  [...NEEDS_YOU, ...WORKING].find((state) => states.includes(state)) ?? "idle";

/** @param {Lane} lane */
export const needsYou = (lane) =>
  NEEDS_YOU.includes(lane.state) ||
  Boolean(lane.failed || lane.questions.length) ||
  (lane.waiting_for === "operator" && lane.queued > 0) ||
  isStalled(lane);

/** Whether entries wait in a paused lane, where only a person starts them. @param {Lane} lane */
export const isStalled = ({ paused, queue }) =>
  paused && queue.some(({ state, waiting_for }) => state === "queued" && waiting_for === "person");

/** @param {Summary} summary */
const works = ({ states }) => WORKING.some((state) => states.includes(state));

class Conversations {
  loaded = false;
  /** Whether the store has more than are kept here. */
  partial = false;
  search = "";
  /** Whether only those with held messages are shown. */
  onlyHeld = false;
  /** @type {Map<string, Row>} */
  #rows = new Map();
  #listing = 0;
  /** @type {ReturnType<Conversations["arrange"]> | null} */
  #arranged = null;

  /** The rows that match the search, whole and by group, and counts that ignore the search. */
  get arranged() {
    return (this.#arranged ??= this.arrange());
  }

  arrange() {
    const all = [...this.#rows.values()].filter((row) => row.state !== "deleted");
    all.sort((a, b) => b.time - a.time);
    const wanted = this.search.trim().toLowerCase();
    const found = all.filter(
      (row) => (row.held || !this.onlyHeld) && (!wanted || row.id.toLowerCase().includes(wanted)),
    );
    const of = (/** @type {Group} */ group) => found.filter((row) => row.group === group);
    return {
      total: all.length,
      needsYou: all.filter((row) => row.group === "needs_you").length,
      held: all.filter((row) => row.held).length,
      found,
      groups: { working: of("working"), needs_you: of("needs_you"), idle: of("idle") },
    };
  }

  /** The conversation that started this one, if it is a job. @param {string} id */
  parentOf(id) {
    return this.#rows.get(id)?.parent;
  }

  /** @param {string} search */
  find(search) {
    this.search = search;
    this.#changed();
    if (this.partial && search.trim())
      this.#list({ prefix: search.trim() }, FIRST_PAGE).catch(passOver);
  }

  /** @param {boolean} onlyHeld */
  showHeld(onlyHeld) {
    this.onlyHeld = onlyHeld;
    this.#changed();
  }

  /** Takes in what the stream says. @param {Summary[]} summaries */
  hear(summaries) {
    for (const summary of summaries) {
      const before = this.#rows.get(summary.id);
      const taken = this.#take(summary);
      if (taken && before && works(before) && !works(summary) && summary.state !== "deleted")
        chime();
    }
    if (this.#rows.size > 2 * KEPT) this.#dropOldest();
    this.#changed();
  }

  /** Lists everything afresh. The stream is open already, so no change falls between the two. */
  async reload() {
    const listing = ++this.#listing;
    while (listing === this.#listing && server.state === "online" && !server.needsToken) {
      try {
        this.partial = await this.#list({}, KEPT);
        for (const filter of this.partial ? NOT_IDLE : []) await this.#list(filter, PAGE);
        if (listing !== this.#listing) return;
        for (const row of this.#rows.values()) if (row.listing < listing) this.#rows.delete(row.id);
        return this.find(this.search);
      } catch (error) {
        passOver(error);
        await sleep(RETRY_MS);
      }
    }
  }

  /** Returns whether there are more than `most`. @param {Record<string, string>} filter @param {number} most */
  async #list(filter, most) {
    const listing = this.#listing;
    /** @type {Page<Summary>} */
    let page = { items: [], next: null };
    let listed = 0;
    do {
      const query = { ...filter, after: page.next, limit: listed ? PAGE : FIRST_PAGE };
      page = await call("GET", withQuery("conversations", query));
      if (listing !== this.#listing) return false;
      for (const summary of page.items) this.#take(summary);
      listed += page.items.length;
      this.loaded = true;
      this.#changed();
    } while (page.next !== null && listed < most);
    return page.next !== null;
  }

  /** A page may be older than what the stream has said since, so the higher `seq` wins. @param {Summary} summary */
  #take(summary) {
    const known = this.#rows.get(summary.id);
    if (known?.listing === this.#listing && known.seq > summary.seq) return false;
    const shown = shownState(summary.states);
    const group = summary.attention.length ? "needs_you" : shown === "idle" ? "idle" : "working";
    const time = Date.parse(summary.updated);
    this.#rows.set(summary.id, { ...summary, time, listing: this.#listing, shown, group });
    return true;
  }

  #dropOldest() {
    const idle = (/** @type {Row} */ row) => Number(row.group === "idle" && !row.held);
    const rows = [...this.#rows.values()].sort((a, b) => idle(a) - idle(b) || b.time - a.time);
    for (const row of rows.slice(KEPT)) this.#rows.delete(row.id);
    this.partial = true;
  }

  #changed() {
    this.#arranged = null;
    redraw();
  }
}

export const conversations = new Conversations();
