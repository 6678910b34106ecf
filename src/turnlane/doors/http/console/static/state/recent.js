/**
 * A map that keeps only the entries that were set or got most recently.
 * @template V
 */
export class Recent {
  /** @type {Map<string, V>} */
  #entries = new Map();

  /** @param {number} limit */
  constructor(limit) {
    this.limit = limit;
  }

  values() {
    return this.#entries.values();
  }

  /** @param {string} key */
  get(key) {
    const value = this.#entries.get(key);
    if (value !== undefined) this.set(key, value);
    return value;
  }

  /** @param {string} key @param {V} value */
  set(key, value) {
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size <= this.limit) return;
    const [oldest] = this.#entries.keys();
    this.#entries.delete(oldest);
  }
}
