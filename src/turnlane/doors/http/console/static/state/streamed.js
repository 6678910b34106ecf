import { passOver, sleep } from "../api.js";
import { redraw } from "../redraw.js";
import { RENDERED_CHARACTERS, renderMarkdown } from "./markdown.js";

const RENDER_MS = 100;

/** What one attempt has streamed. Parts are placed by offset, so hearing one twice adds nothing. */
export class Streamed {
  #text = "";
  #rendered = "";
  #codePoints = 0;
  #rendering = false;
  #ended = false;
  /** What to show: the text as last rendered, or the end of a very long one. @type {{text: string, html?: string}} */
  shown = { text: "" };

  /** Returns false if a part before this one is missing. @param {number} offset @param {string} text */
  add(offset, text) {
    if (this.#ended) return true;
    if (offset > this.#codePoints) return false;
    const fresh = Array.from(text).slice(this.#codePoints - offset);
    this.#text += fresh.join("");
    this.#codePoints += fresh.length;
    if (!this.#rendering) this.#render();
    return true;
  }

  /** The stream may have run ahead of the store, and only what was stored outlives a crash. @param {string} stored */
  end(stored) {
    this.#ended = true;
    this.#text = stored;
    if (!this.#rendering) this.#render();
  }

  async #render() {
    this.#rendering = true;
    while (this.#rendered !== this.#text) {
      const text = (this.#rendered = this.#text);
      const next = {
        text: text.length > RENDERED_CHARACTERS ? `…${text.slice(-RENDERED_CHARACTERS)}` : text,
      };
      await renderMarkdown([next]).catch(passOver);
      this.shown = next;
      redraw();
      // A long text is rendered less often, so the cost to the server stays level.
      await sleep(RENDER_MS + Math.min(next.text.length / 50, 2000));
    }
    this.#rendering = false;
  }
}
