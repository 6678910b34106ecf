// The stream of every conversation's summary, which also tells whether the server is there.

import { refused, sleep, stream } from "../api.js";

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 2000;

/**
 * `opened` names one connection: whatever was listed before a new one may have missed a change.
 * @typedef {{state: "online", opened: string} | {state: "offline" | "unauthorized"}} Connection
 * @typedef {Connection | Summary[]} News
 */

export class SummaryStream {
  /** @type {Connection | undefined} */
  #connection;
  #running = false;

  /** @param {(news: News) => void} tell */
  constructor(tell) {
    this.tell = tell;
  }

  /** Starts the stream, or if it runs already, tells the newcomer how it stands. */
  join() {
    if (!this.#running) this.#run();
    else if (this.#connection) this.tell(this.#connection);
  }

  async #run() {
    this.#running = true;
    this.#connection = undefined;
    for (let delay = FIRST_RETRY_MS; this.#running; delay = Math.min(delay * 2, LAST_RETRY_MS)) {
      try {
        for await (const summaries of stream("updates")) {
          if (summaries.length) this.tell(summaries);
          else this.tell((this.#connection = { state: "online", opened: `${Math.random()}` }));
          delay = FIRST_RETRY_MS;
        }
      } catch (error) {
        this.#running = !refused(error, "unauthorized");
        this.tell((this.#connection = { state: this.#running ? "offline" : "unauthorized" }));
        if (!this.#running) return;
        await sleep(delay);
      }
    }
  }
}
