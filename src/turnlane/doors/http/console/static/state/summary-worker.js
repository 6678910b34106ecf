// A browser opens six connections to a server, for all its tabs. So one worker holds the stream.

import { ROOT, access } from "../api.js";
import { SummaryStream } from "./summary-stream.js";

const tabs = new BroadcastChannel(`summaries ${ROOT}`);
const summaries = new SummaryStream((news) => tabs.postMessage(news));

addEventListener("connect", (event) => {
  /** @type {MessageEvent} */ (event).ports[0].onmessage = ({ data: token }) => {
    access.token = token;
    summaries.join();
  };
});

new BroadcastChannel(`signing out ${ROOT}`).onmessage = () => close();
