// Whether the server is there and accepts the token, and the news that comes from it.

import { ROOT, access, call, passOver } from "../api.js";
import { trusted } from "../dom.js";
import { redraw } from "../redraw.js";
import { recall, remember } from "./storage.js";
import { SummaryStream } from "./summary-stream.js";

export const server = {
  /** @type {"connecting" | "online" | "offline"} */
  state: "connecting",
  needsToken: false,
  /** Called when anything may have changed unseen. */
  onConnect: () => {},
  /** @type {(summaries: Summary[]) => void} */
  onSummaries: () => {},
};

let opened = "";
const ownStream = new SummaryStream(hear);
const sharedStream = new BroadcastChannel(`summaries ${ROOT}`);

/** @param {import("./summary-stream.js").News} news */
function hear(news) {
  if (server.needsToken) return;
  if (Array.isArray(news)) return server.onSummaries(news);
  server.state = news.state === "online" ? "online" : "offline";
  // The refused token may be another tab's, so this tab tries its own.
  if (news.state === "unauthorized") setTimeout(connect, 1000);
  if (news.state === "online" && news.opened !== opened) {
    opened = news.opened;
    server.onConnect();
  }
  redraw();
}

access.token = recall("token", "sessionStorage") ?? recall("token") ?? "";
access.onRefused = () => {
  server.needsToken = true;
  redraw();
};

const probe = () => call("GET", "conversations?limit=1");

export async function connect() {
  await probe().catch(passOver);
  if (!server.needsToken) join();
}

function join() {
  opened = "";
  if (!window.SharedWorker) return ownStream.join();
  sharedStream.onmessage = ({ data }) => hear(data);
  const script = trusted.createScriptURL(new URL("summary-worker.js", import.meta.url).href);
  const worker = new SharedWorker(script, { type: "module" });
  worker.onerror = () => ownStream.join();
  worker.port.postMessage(access.token);
}

/** Throws `Refusal` for a wrong token. @param {string} token @param {boolean} keep Beyond this tab. */
export async function signIn(token, keep) {
  // What a header cannot carry is sent encoded, to be refused like any wrong token.
  access.token = token.replace(/[^ -~]+/g, encodeURIComponent);
  await probe();
  remember("token", access.token, "sessionStorage");
  remember("token", keep ? access.token : null);
  server.needsToken = false;
  join();
  redraw();
}

const signingOut = new BroadcastChannel(`signing out ${ROOT}`);
signingOut.onmessage = forgetToken;

/** In every tab, and in the worker that they share. */
export function signOut() {
  signingOut.postMessage(null);
  forgetToken();
}

function forgetToken() {
  remember("token", null, "sessionStorage");
  remember("token", null);
  location.reload();
}
