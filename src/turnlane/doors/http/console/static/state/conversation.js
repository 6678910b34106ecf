// The open conversation. It works out no state of its own: an update only says "read the status
// again", so the page shows what the server says, however many updates were missed.

import { call, find, passOver, refused, route, sleep } from "../api.js";
import { redraw, redrawNow } from "../redraw.js";
import { announce, excerpt, explain, t } from "../words.js";
import { WORKING, needsYou } from "./conversations.js";
import { Desk } from "./desk.js";
import { draftOf } from "./draft.js";
import { Excerpts } from "./excerpts.js";
import { renderMarkdown } from "./markdown.js";
import { Recent } from "./recent.js";
import { Scraps } from "./scraps.js";
import { server } from "./server.js";
import { recall, remember } from "./storage.js";
import { share } from "./stream-share.js";
import { Streamed } from "./streamed.js";
import { Transcript } from "./transcript.js";
import { Turns } from "./turns.js";
import { Updates } from "./updates.js";

const REFRESH_GAP_MS = 50;
const POLL_MS = 500;
const RETRY_MS = 1000;
const STREAMED_KEPT = 1024;

/** A line above the composer. `discarded` is what the person may put back there. @typedef {{says: string, failed?: boolean, discarded?: Message}} Note */

export class Conversation {
  loaded = false;
  /** Null while the conversation does not exist. @type {Status | null} */
  status = null;
  /** @type {Updates | null} */
  updates = null;
  /** @type {Note | null} */
  note = null;
  /** The read message that is being edited, and so its turn. @type {Item | null} */
  rewriting = null;
  turningPage = false;
  timelinePages = 1;
  /** @type {Recent<Streamed>} */
  #streamed = new Recent(STREAMED_KEPT);
  /** Commands that have no answer yet. @type {Set<string>} */
  #sent = new Set();
  /** @type {AbortController | null} */
  #following = null;
  #closed = false;
  #reads = Promise.resolve();
  /** @type {Map<string, Promise<void>>} */
  #waitingReads = new Map();
  #timer = 0;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    this.transcript = new Transcript(id);
    this.excerpts = new Excerpts(id);
    this.turns = new Turns(id);
    this.desk = new Desk(id);
    this.edits = new Scraps("edits", id);
    this.answers = new Scraps("answers", id);
    const [lane, reader] = recall(`writing ${id}`, "sessionStorage") ?? ["main", "agent"];
    this.draft = draftOf(id, lane, reader);
    this.refresh();
  }

  close() {
    this.#closed = true;
    this.#following?.abort();
    clearTimeout(this.#timer);
  }

  /** @returns {[string, Lane][]} */
  get lanes() {
    return Object.entries(this.status?.lanes ?? {});
  }

  /** The lane that the queue, the composer and the controls act on. */
  get laneName() {
    return this.draft.lane;
  }

  /** Whether the composer writes to the person. Only the operator's own act changes that. */
  get isPosting() {
    return this.draft.reader === "person";
  }

  /** The messages that a post would answer, which the transcript shows in full. */
  get awaitingPost() {
    const queue = this.isPosting ? (this.lane?.queue ?? []) : [];
    return queue.filter(({ kind, state }) => kind === "message" && state === "queued");
  }

  /** Each lane has a draft for each reader. @param {string} lane @param {import("./draft.js").Reader} [reader] */
  writeTo(lane, reader = this.draft.reader) {
    this.draft = draftOf(this.id, lane, reader);
    remember(`writing ${this.id}`, [lane, reader], "sessionStorage");
    redrawNow();
  }

  get lane() {
    return this.lanes.find(([name]) => name === this.laneName)?.[1];
  }

  /** @param {{id: string, attempt: number}} turn */
  streamedBy({ id, attempt }) {
    const streamed = this.#streamed.get(`${id} ${attempt}`) ?? new Streamed();
    this.#streamed.set(`${id} ${attempt}`, streamed);
    return streamed;
  }

  /**
   * Sends a command and shows its effect. A refusal becomes the note, and a second press while
   * the first has no answer does nothing. Both return undefined.
   * @param {string} method @param {string[]} parts @param {object} [body]
   * @param {() => void} [onDone] Called as soon as it has worked, before its effect is shown.
   */
  async command(method, parts, body, onDone) {
    const path = route(this.id, ...parts);
    const key = JSON.stringify([method, path, body]);
    if (this.#sent.has(key)) return undefined;
    this.#sent.add(key);
    this.draft.problem = "";
    this.tell(null);
    try {
      const answer = await call(method, path, body);
      onDone?.();
      return answer;
    } catch (error) {
      return void this.tell({ says: explain(error), failed: true });
    } finally {
      await this.refresh();
      this.#sent.delete(key);
    }
  }

  /** @param {Note | null} note */
  tell(note) {
    this.note = note;
    if (note && !note.failed) announce(note.says);
    redraw();
  }

  refresh() {
    return this.#read("status", () => this.#readStatus());
  }

  /** How a tab with no stream of its own learns of a change. @param {Summary} summary */
  hearOf({ seq }) {
    if (!this.#following && seq !== this.status?.seq) this.refresh();
  }

  /** @param {"readOlder" | "readNewer" | "readEnd"} page */
  async turnPage(page) {
    this.turningPage = true;
    await this.#read(page, async () => {
      (await this.transcript[page]())();
      await this.#learnTurns();
    });
    this.turningPage = false;
    // Tool activity is in the updates, so those go back as the transcript does.
    if (page === "readOlder") this.readEarlierUpdates();
  }

  readEarlierUpdates() {
    return this.#read("updates", async () => this.updates?.readEarlier());
  }

  /** Reads go one at a time, so an old answer never lands on a new one. Each kind waits once. @param {string} kind @param {() => Promise<void>} read */
  #read(kind, read) {
    if (!this.#waitingReads.has(kind)) {
      const done = this.#reads.then(async () => {
        this.#waitingReads.delete(kind);
        if (!this.#closed) await read().catch(passOver).finally(redraw);
      });
      this.#waitingReads.set(kind, done);
      this.#reads = done.catch(reportError).then(() => sleep(REFRESH_GAP_MS));
    }
    return this.#waitingReads.get(kind);
  }

  async #readStatus() {
    try {
      /** @type {Status | null} */
      const status = await find(route(this.id));
      // The transcript is read second, so the reply of a turn that has ended is always in it.
      const follows = !status || (status.seq !== this.status?.seq && !this.transcript.hasNewer);
      const showItems = follows ? await this.transcript.readNewer() : null;
      const lanes = Object.values(status?.lanes ?? {});
      await renderMarkdown(lanes.flatMap(({ questions }) => questions));
      await this.desk.read(status);
      const position = this.transcript.items.at(-1)?.position ?? 0;
      showItems?.();
      this.#show(status, position);
      await this.#learnTurns();
      this.draft.settle();
      this.followIfGranted();
      if (!this.#following && status) await this.updates?.catchUp(status.seq);
      this.#refreshIn(this.#nextRefresh());
    } catch (error) {
      // Asking again cannot mend an id that the server refuses.
      if (refused(error, "invalid")) this.tell({ says: t("new.invalid"), failed: true });
      else this.#refreshIn(RETRY_MS);
      throw error;
    }
  }

  #learnTurns() {
    const lanes = this.lanes.map(([, lane]) => lane);
    return this.turns.learn(this.transcript.items, lanes);
  }

  /** @param {Status | null} status @param {number} position Of the last item that was shown before. */
  #show(status, position) {
    const before = this.status;
    const stateBefore = this.lane?.state;
    this.status = status;
    // A `seq` goes back when the conversation is gone, or the server returns with another store.
    if (!this.updates || (status?.seq ?? 0) < (before?.seq ?? 0)) {
      this.#streamed = new Recent(STREAMED_KEPT);
      this.turns = new Turns(this.id);
      this.#following?.abort();
      this.#following = null;
      this.updates = new Updates(this.id, status?.seq ?? 0, (update) => this.#hear(update));
    }
    this.excerpts.learn(this.transcript.items);
    for (const [, { turn, queue }] of this.lanes) {
      this.excerpts.learn(queue);
      if (turn?.state === "running") this.streamedBy(turn).add(0, turn.partial);
      else if (turn && turn.state !== "completed") this.streamedBy(turn).end(turn.partial);
    }
    if (!this.loaded || (!this.lane && this.laneName !== "main")) this.#chooseLane();
    if (this.loaded) this.#announce(position, stateBefore);
    this.loaded = true;
    redraw();
  }

  /** A screen reader hears whole replies and changes of state, never the stream. @param {number} position @param {LaneState} [stateBefore] */
  #announce(position, stateBefore) {
    const reply = this.transcript.items.findLast((item) => item.kind === "reply");
    if (reply && reply.position > position)
      announce(`${t("kind.reply")}: ${excerpt(reply.text, 1000)}`);
    const { lane } = this;
    if (lane && lane.state !== stateBefore) {
      announce(
        [t(`state.${lane.state}`), ...lane.questions.map(({ text }) => excerpt(text))].join(". "),
      );
    }
  }

  /** At first it opens where a person is needed, unless they were writing elsewhere. */
  #chooseLane() {
    if (!this.draft.isEmpty) return;
    const lane = this.lanes.find(([, each]) => needsYou(each))?.[0] ?? this.#firstLane();
    this.writeTo(lane, this.status?.takeover ? "person" : "agent");
  }

  /** An operator who is confined may not have `main`. */
  #firstLane() {
    return this.status?.lanes.main ? "main" : (this.lanes[0]?.[0] ?? "main");
  }

  /** Updates announce every change, but for text in a tab with no stream, and a time that passes. */
  #nextRefresh() {
    const states = document.hidden ? [] : this.lanes.map(([, { state }]) => state);
    if (!this.#following && states.some((state) => WORKING.includes(state))) return POLL_MS;
    return states.includes("waiting") ? RETRY_MS : null;
  }

  /** @param {number | null} ms */
  #refreshIn(ms) {
    clearTimeout(this.#timer);
    if (ms === null || this.#closed || server.state === "offline" || server.needsToken) return;
    this.#timer = setTimeout(() => this.refresh(), ms);
  }

  /** Keeps the stream of updates open for as long as this tab has a share in the streams. */
  followIfGranted() {
    if (this.#closed || !share.granted()) return this.#following?.abort();
    if (this.#following || !this.updates) return;
    const following = (this.#following = new AbortController());
    this.updates
      .follow(following.signal)
      .catch(passOver)
      .finally(() => {
        if (this.#following === following) this.#following = null;
        this.#refreshIn(following.signal.aborted ? 0 : RETRY_MS);
      });
  }

  /** @param {Update} update */
  #hear({ type, seq = 0, turn = "", attempt = 0, offset = 0, text = "" }) {
    if (type === "turn.delta") {
      if (!this.streamedBy({ id: turn, attempt }).add(offset, text)) this.refresh();
      return;
    }
    if (type === "reload") this.readEarlierUpdates();
    const isNews = seq > (this.status?.seq ?? 0);
    if (isNews && type === "conversation.deleted") this.turnPage("readEnd");
    if (isNews && type !== "turn.activity") this.refresh();
    redraw();
  }
}
