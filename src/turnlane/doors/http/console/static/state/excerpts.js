import { find, passOver, route } from "../api.js";
import { redraw } from "../redraw.js";
import { excerpt } from "../words.js";
import { Recent } from "./recent.js";

const CHARACTERS = 120;
// No fewer than the updates that are kept, or drawing them would fetch without end.
const KEPT = 4000;

/** The first words of entries, for the timeline: an update names an entry, and holds no text. */
export class Excerpts {
  /** @type {Recent<string>} */
  #texts = new Recent(KEPT);
  #fetching = false;

  /** @param {string} conversation */
  constructor(conversation) {
    this.conversation = conversation;
  }

  /** @param {Content[]} entries */
  learn(entries) {
    for (const { id, text, attachments } of entries) {
      this.#texts.set(
        id,
        excerpt(text || attachments.map(({ name }) => name).join(" "), CHARACTERS),
      );
    }
  }

  /** Empty until it is known. Unknown ones are fetched one at a time, in the order drawn. @param {string} id */
  of(id) {
    const text = this.#texts.get(id);
    if (text === undefined && !this.#fetching) this.#fetch(id);
    return text ?? "";
  }

  /** @param {string} id */
  async #fetch(id) {
    this.#fetching = true;
    const entry = await find(route(this.conversation, "messages", id)).catch(passOver);
    this.#fetching = false;
    if (entry === undefined) return;
    if (entry) this.learn([entry]);
    else this.#texts.set(id, "");
    redraw();
  }
}
