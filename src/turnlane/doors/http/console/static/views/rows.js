// A list of conversations of any length: only the rows in sight are in the page. It is one stop
// for the Tab key, and the arrow keys move within it.

import { h } from "../dom.js";
import { redraw, redrawNow } from "../redraw.js";
import { linkTo, place } from "../state/place.js";
import { dayOrClock } from "../words.js";
import { attentionChips, countChips, name, stateBadge } from "./controls.js";

/** @typedef {import("../state/conversations.js").Row} Row */

const SPARE_ROWS = 4;

export class Rows {
  /** @type {HTMLElement | undefined} */
  #scroller;
  /** Kept for when the list is shown again. */
  #scrolled = 0;
  /** The conversation that the keyboard is on. It follows the row when the order changes. */
  #cursor = "";

  /** @param {number} heightRem Of one row. */
  constructor(heightRem) {
    this.heightRem = heightRem;
  }

  get #height() {
    return this.heightRem * parseFloat(getComputedStyle(document.documentElement).fontSize);
  }

  /** @param {Row[]} rows @param {string} label */
  view(rows, label) {
    const height = this.#height;
    const inSight = Math.ceil(innerHeight / height) + 2 * SPARE_ROWS;
    if (this.#scroller?.clientHeight) this.#scrolled = this.#scroller.scrollTop;
    const scrolled = this.#scrolled;
    // Drawing can itself move the scroll, with no event: when the list is shown again, or shrinks.
    const wasHidden = !this.#scroller?.clientHeight;
    queueMicrotask(() => {
      if (!this.#scroller?.clientHeight) return;
      if (wasHidden) this.#scroller.scrollTop = scrolled;
      if (this.#scroller.scrollTop !== scrolled) redraw();
    });
    const above = Math.floor(scrolled / height) - SPARE_ROWS;
    const first = Math.max(0, Math.min(above, rows.length - inSight));
    const shown = rows.slice(first, first + inSight);
    const stop = shown.find(({ id }) => id === this.#cursor) ?? shown[first ? SPARE_ROWS : 0];
    return h(
      "div.rows",
      {
        mount: (/** @type {HTMLElement} */ element) => (this.#scroller = element),
        onscroll: redraw,
      },
      h(
        "ul",
        {
          "aria-label": label,
          style: { height: `${rows.length * height}px`, paddingTop: `${first * height}px` },
          onkeydown: (/** @type {KeyboardEvent} */ event) => this.#move(event, rows),
        },
        shown.map((row, index) =>
          h(
            "li",
            {
              key: row.id,
              "aria-posinset": first + index + 1,
              "aria-setsize": rows.length,
              style: { height: `${height}px` },
            },
            this.#link(row, row === stop),
          ),
        ),
      ),
    );
  }

  /** @param {Row} row @param {boolean} isTabStop */
  #link(row, isTabStop) {
    return h(
      "a.row",
      {
        href: linkTo(row.id),
        tabindex: isTabStop ? 0 : -1,
        "aria-current": row.id === place.conversation?.id ? "page" : null,
        onfocus: () => {
          this.#cursor = row.id;
          redraw();
        },
      },
      h("span.row-id", { title: row.id, dir: "auto" }, name(row.id)),
      h("time", { datetime: row.updated }, dayOrClock(row.updated)),
      h(
        "span.row-state",
        null,
        (row.shown !== "idle" || !row.attention.length) && stateBadge(row.shown),
        attentionChips(row.attention, row.shown),
        countChips(row),
      ),
    );
  }

  /** @param {KeyboardEvent} event @param {Row[]} rows */
  #move(event, rows) {
    const scroller = this.#scroller;
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: 10,
      PageUp: -10,
      End: Infinity,
      Home: -Infinity,
    }[event.key];
    if (!step || !scroller) return;
    event.preventDefault();
    const from = rows.findIndex(({ id }) => id === this.#cursor);
    const to = Math.max(0, Math.min(rows.length - 1, from + step));
    const top = to * this.#height;
    const lowest = top + this.#height - scroller.clientHeight;
    scroller.scrollTop = Math.min(top, Math.max(lowest, scroller.scrollTop));
    this.#cursor = rows[to].id;
    redrawNow();
    /** @type {HTMLElement | null} */ (scroller.querySelector("[tabindex='0']"))?.focus();
  }
}
