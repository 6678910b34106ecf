// What a person is writing to one lane, for its agent or for its person. Text
// leaves it only when the server has that text.

import { Refusal, call, find, passOver, route, withQuery } from "../api.js";
import { redraw, redrawNow } from "../redraw.js";
import { explain, t } from "../words.js";
import { Recent } from "./recent.js";
import { recall, recallFiles, remember, rememberFiles, storageKey } from "./storage.js";

const ATTACHMENT_BYTES = 25 * 1024 * 1024;

/**
 * A send with no acknowledgement yet. `start` is where its text stands in the draft, or null once
 * the person has changed that text, which is then theirs again.
 * @typedef {{id: string, text: string, start: number | null, files: string[], mode?: Mode, refused?: boolean} & Posting} Send
 * @typedef {{through?: string, sender?: string, isNote?: boolean}} Posting What an operator adds.
 * @typedef {"agent" | "person"} Reader
 * @typedef {{id: string, file: File}} DraftFile
 */

/** `crypto.randomUUID` is missing on a page that is served without TLS. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("");

export class Draft {
  text = "";
  /** @type {DraftFile[]} */
  files = [];
  /** The person's choice, over the policy's. @type {Mode | undefined} */
  mode;
  /** Why the last send, or the last file, was not taken. */
  problem = "";
  /** Oldest first. A person may press Enter again before the first is acknowledged. @type {Send[]} */
  #sends = [];
  /** The last send that failed. A retry takes its id, since the server may have it. @type {Send | null} */
  #failed = null;
  #typedHere = false;

  /** @param {string} conversation @param {string} lane @param {Reader} reader */
  constructor(conversation, lane, reader) {
    this.conversation = conversation;
    this.lane = lane;
    this.reader = reader;
    this.name = nameOf(conversation, lane, reader);
  }

  get isEmpty() {
    return !this.text && !this.files.length;
  }

  get sending() {
    return this.#sends.length > 0;
  }

  get retrying() {
    return this.#failed?.text === this.text && this.problem !== "";
  }

  /** Takes the stored draft, unless this tab has one of its own. */
  async load() {
    if (this.#typedHere || this.sending) return;
    const stored = recall(this.name);
    this.text = stored?.text ?? "";
    this.#failed = stored?.unacknowledged ?? null;
    const { files } = this;
    const storedFiles = await recallFiles(this.name);
    if (this.files === files) this.files = storedFiles;
    redraw();
  }

  /** Another tab has changed the stored draft. If that was this one, it follows. @param {string | null} before */
  follow(before) {
    this.#typedHere &&= JSON.parse(before ?? "null")?.text !== this.text;
    this.load();
  }

  save() {
    const unacknowledged = this.#sends[0] ?? this.#failed;
    const { text } = this;
    remember(this.name, text || unacknowledged ? { text, unacknowledged } : null);
  }

  /** @param {string} text */
  write(text) {
    for (const send of [...this.#sends, this.#failed]) {
      if (send) send.start = startAfterEdit(send, this.text, text);
    }
    this.text = text;
    this.#typedHere = text !== "";
    if (!text) this.problem = "";
    this.save();
    redraw();
  }

  /** Adds to what is there, and replaces none of it. @param {string} text */
  putBack(text) {
    this.write(this.text ? `${this.text}\n\n${text}` : text);
    redrawNow();
  }

  /** @param {File[]} files */
  attach(files) {
    const all = [...this.files, ...files.map((file) => ({ id: newId(), file }))];
    const fits = all.reduce((bytes, { file }) => bytes + file.size, 0) <= ATTACHMENT_BYTES;
    this.problem = fits ? "" : t("composer.too_large");
    this.#keepFiles(fits ? all : this.files);
  }

  /** @param {string[]} ids */
  detach(ids) {
    this.#keepFiles(this.files.filter(({ id }) => !ids.includes(id)));
  }

  clear() {
    this.#failed = null;
    this.#keepFiles([]);
    this.write("");
  }

  /** Sends what is not on its way already. @param {Posting} posting */
  async send(posting) {
    const start = Math.max(
      0,
      ...this.#sends.map((each) => (each.start === null ? 0 : each.start + each.text.length)),
    );
    const text = this.text.slice(start);
    const onTheirWay = this.#sends.flatMap((each) => each.files);
    const files = this.files.map(({ id }) => id).filter((id) => !onTheirWay.includes(id));
    if (!text.trim() && !files.length) return;
    this.problem = "";
    const first =
      this.#sends.push({ id: newId(), text, start, files, mode: this.mode, ...posting }) === 1;
    // Cutting a turn short is chosen for one message, and never left on by accident.
    if (this.mode === "now") this.mode = undefined;
    redraw();
    if (first) await this.#drain();
  }

  /** Asks whether a send that got no answer arrived after all. It never sends anything. */
  async settle() {
    const failed = this.#failed;
    if (!failed || failed.refused || this.sending) return;
    const arrived = await this.#arrived(failed).catch(passOver);
    if (arrived && failed === this.#failed && !this.sending) this.#acknowledge(failed);
  }

  /** @param {Send} send */
  async #arrived({ id }) {
    if (this.reader === "agent") return find(route(this.conversation, "messages", id));
    /** @type {Page<Item> | null} */
    const page = await find(withQuery(route(this.conversation, "transcript"), { before: "end" }));
    return page?.items.some((item) => item.id === id);
  }

  async #drain() {
    while (this.#sends.length) {
      const [send] = this.#sends;
      try {
        await this.#takeOverFailed(send);
        this.save();
        await this.#post(send);
        this.#acknowledge(send);
      } catch (error) {
        // Its id is spent if the conversation was deleted since, so the next try is a new message.
        const spent = error instanceof Refusal && ["stale", "id_conflict"].includes(error.code);
        send.refused = error instanceof Refusal && error.certain;
        this.#failed ??= spent ? null : send;
        this.#sends = [];
        this.mode ??= send.mode;
        this.problem = explain(error);
        this.save();
        redraw();
      }
    }
  }

  /** The same content keeps its id. Other content must not repeat what did arrive. @param {Send} send */
  async #takeOverFailed(send) {
    const failed = this.#failed;
    if (!failed) return;
    if (failed.text === send.text && `${failed.files}` === `${send.files}`) send.id = failed.id;
    else if (await this.#arrived(failed)) {
      if (failed.start !== null && send.start !== null) {
        send.text = without(send.text, failed.start - send.start, failed.text.length);
      }
      send.files = send.files.filter((id) => !failed.files.includes(id));
      const { start } = send;
      this.#acknowledge(failed);
      send.start = start;
    }
    this.#failed = null;
  }

  /** @param {Send} send */
  async #post({ id, text, files, mode, through, sender, isNote }) {
    if (!text.trim() && !files.length) return;
    const chosen = this.files.filter((each) => files.includes(each.id));
    const attachments = await Promise.all(chosen.map(({ file }) => upload(file)));
    if (isNote) {
      // As a message it would count as the person's, and the next post would answer it.
      const where = { conversation: this.conversation, lane: this.lane, scope: "conversation" };
      await call("POST", "sources/operator/events", { id, text, attachments, sender, ...where });
      return;
    }
    const [path, own] =
      this.reader === "agent" ? ["messages", { mode }] : ["posts", { through, sender }];
    const body = { id, text, lane: this.lane, attachments, ...own };
    await call("POST", route(this.conversation, path), body);
  }

  /** @param {Send} send */
  #acknowledge(send) {
    this.#sends = this.#sends.filter((each) => each !== send);
    this.#failed = null;
    this.problem = "";
    if (send.files.length) this.detach(send.files);
    this.write(send.start === null ? this.text : without(this.text, send.start, send.text.length));
    redrawNow();
  }

  /** @param {DraftFile[]} files */
  #keepFiles(files) {
    this.files = files;
    rememberFiles(this.name, files);
    redraw();
  }
}

/** @param {string} text @param {number} start @param {number} length */
const without = (text, start, length) => text.slice(0, start) + text.slice(start + length);

/** Where a send's text stands once the draft has changed. @param {Send} send @param {string} before @param {string} after */
function startAfterEdit({ start, text }, before, after) {
  if (start === null || after.startsWith(before.slice(0, start + text.length))) return start;
  return after.endsWith(before.slice(start)) ? start + after.length - before.length : null;
}

/** @param {File} file */
function upload(file) {
  const { name, type } = file;
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Refusal("unreadable"));
    reader.onload = () => {
      const data = String(reader.result).split(";base64,")[1] ?? "";
      resolve({ name, media_type: type || "application/octet-stream", data });
    };
    reader.readAsDataURL(file);
  });
}

/** A send goes on when the person looks at another conversation. @type {Recent<Draft>} */
const drafts = new Recent(32);

/** An id has no slash. @param {string} conversation @param {string} lane @param {Reader} reader */
const nameOf = (conversation, lane, reader) =>
  `draft ${conversation}${lane === "main" && reader === "agent" ? "" : `/${lane}/${reader}`}`;

/** @param {string} conversation @param {string} lane @param {Reader} reader */
export function draftOf(conversation, lane, reader) {
  const draft =
    drafts.get(nameOf(conversation, lane, reader)) ?? new Draft(conversation, lane, reader);
  drafts.set(draft.name, draft);
  draft.load();
  return draft;
}

addEventListener("storage", ({ key, oldValue }) => {
  for (const draft of drafts.values()) if (key === storageKey(draft.name)) draft.follow(oldValue);
});
// Another tab may have stored its own draft since, and a reload must bring back this one.
addEventListener("pagehide", () => {
  for (const draft of drafts.values()) if (draft.text) draft.save();
});
