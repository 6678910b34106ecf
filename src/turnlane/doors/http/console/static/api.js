// The public HTTP routes. The shared worker loads this too, so it touches neither page nor storage.

export const ROOT = new URL("../v1/", import.meta.url).href;

const ANSWER_MS = 30_000;
const UPLOAD_BYTES_PER_MS = 50;
// The server pings every 15 s, so a stream that is silent for this long is dead.
const SILENCE_MS = 40_000;

export const access = { token: "", onRefused: () => {} };

/** An error answer, or with the code `offline`, no answer at all. */
export class Refusal extends Error {
  /** @param {string} code @param {string} [message] @param {number} [status] */
  constructor(code, message = code, status = 0) {
    super(message);
    this.code = code;
    /** Whether the command certainly had no effect. */
    this.certain = status >= 400 && status < 500;
  }
}

/** @param {unknown} error @param {string} code */
export const refused = (error, code) => error instanceof Refusal && error.code === code;

/** @param {string} conversation @param {string[]} parts */
export const route = (conversation, ...parts) =>
  ["conversations", conversation, ...parts].map(encodeURIComponent).join("/");

/** @param {string} path @param {Record<string, string | number | null | undefined>} query */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/** @returns {never} */
function offline() {
  throw new Refusal("offline");
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const headers = new Headers(options.body ? { "Content-Type": "application/json" } : {});
  if (access.token) headers.set("Authorization", `Bearer ${access.token}`);
  // With a cache, the browser would make the same request of two tabs wait for each other.
  const response = await fetch(ROOT + path, { ...options, headers, cache: "no-store" }).catch(
    offline,
  );
  if (response.ok) return response;
  if (response.status === 401) access.onRefused();
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.code ?? "offline", body?.error?.message, response.status);
}

/**
 * Calls a route and returns its JSON. Throws `Refusal`.
 * @param {string} method @param {string} path @param {object} [json]
 * @returns {Promise<any>}
 */
export async function call(method, path, json) {
  const body = json && JSON.stringify(json);
  const patience = ANSWER_MS + Math.round((body?.length ?? 0) / UPLOAD_BYTES_PER_MS);
  const response = await request(path, { method, body, signal: AbortSignal.timeout(patience) });
  return response.status === 204 ? null : response.json().catch(offline);
}

/** Like a GET `call`, but null for what does not exist. @param {string} path */
export const find = (path) =>
  call("GET", path).catch((error) => (refused(error, "not_found") ? null : Promise.reject(error)));

/** @param {string} path */
export const download = async (path) => (await request(path, {})).blob().catch(offline);

/**
 * Yields the JSON of server-sent events, as many at a time as have arrived, and first none, to say
 * that the stream is open. `EventSource` would not do: it can carry a token only in the URL.
 * @param {string} path @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any[]>}
 */
export async function* stream(path, signal) {
  const end = new AbortController();
  let silence = setTimeout(() => end.abort(), SILENCE_MS);
  try {
    const either = signal ? AbortSignal.any([signal, end.signal]) : end.signal;
    const { body } = await request(path, { signal: either });
    const reader = (body ?? offline()).pipeThrough(new TextDecoderStream()).getReader();
    yield [];
    for (let rest = ""; ;) {
      const { value = offline() } = await reader.read().catch(offline);
      clearTimeout(silence);
      silence = setTimeout(() => end.abort(), SILENCE_MS);
      const lines = (rest + value).split("\n");
      rest = lines.pop() ?? "";
      const events = lines.filter((line) => line.startsWith("data:"));
      if (events.length) yield events.map((line) => JSON.parse(line.slice("data:".length)));
    }
  } finally {
    clearTimeout(silence);
    end.abort();
  }
}

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/** For a read that will be made again: a refusal is passed over, and a bug is not. @param {unknown} error */
export function passOver(error) {
  if (!(error instanceof Refusal)) throw error;
}
