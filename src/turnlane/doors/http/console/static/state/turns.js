// The turns of the items on the page, for what is not in the transcript: questions and errors.

import { find, route, withQuery } from "../api.js";
import { Recent } from "./recent.js";

const KEPT = 1000;

/** @param {string} id */
const numberOf = (id) => Number(id.slice(1));

export class Turns {
  /** Only those that will not change again. @type {Recent<Turn | null>} */
  #over = new Recent(KEPT);

  /** @param {string} conversation */
  constructor(conversation) {
    this.conversation = conversation;
  }

  /** @param {string | null} id */
  get(id) {
    return this.#over.get(id ?? "");
  }

  /** A lane's latest turn comes with the status. @param {Item[]} items @param {Lane[]} lanes */
  async learn(items, lanes) {
    for (const { turn } of lanes) if (turn?.state === "completed") this.#over.set(turn.id, turn);
    const latest = lanes.map(({ turn }) => turn?.id);
    const ids = items.flatMap(({ turn }) => (turn && !latest.includes(turn) ? [turn] : []));
    const unknown = ids.filter((id) => this.get(id) === undefined);
    if (!unknown.length) return;
    const numbers = unknown.map(numberOf);
    const [first, last] = [Math.min(...numbers), Math.max(...numbers)];
    const query = { after: `t${last + 1}`, limit: Math.min(last - first + 1, KEPT / 2) };
    /** @type {Page<Turn> | null} */
    const page = await find(withQuery(route(this.conversation, "turns"), query));
    for (const id of unknown)
      this.#over.set(id, page?.items.find((turn) => turn.id === id) ?? null);
  }
}
