// HTML for Markdown texts. The server renders it; until it has, a text is shown as it is.

import { call } from "../api.js";
import { Recent } from "./recent.js";

/** The server would show a longer text as it is, and may refuse to take it. */
export const RENDERED_CHARACTERS = 100_000;
const BATCH_TEXTS = 100;
const BATCH_CHARACTERS = 200_000;

/** Sets `html` on each of `texts`. Throws `Refusal`. @param {{text: string, html?: string}[]} texts */
export async function renderMarkdown(texts) {
  const fitting = texts.filter(({ text }) => text && text.length <= RENDERED_CHARACTERS);
  for (const each of fitting) each.html = rendered.get(each.text);
  const waiting = fitting.filter(({ html }) => html === undefined);
  while (waiting.length) {
    let characters = 0;
    const over = waiting.findIndex(({ text }) => (characters += text.length) > BATCH_CHARACTERS);
    const batch = waiting.splice(0, Math.min(BATCH_TEXTS, over < 0 ? Infinity : over));
    const { html } = await call("POST", "markdown", { texts: batch.map(({ text }) => text) });
    batch.forEach((each, index) => rendered.set(each.text, (each.html = html[index])));
  }
}

/** A reply is usually the text that was streamed a moment ago. @type {Recent<string>} */
const rendered = new Recent(64);
