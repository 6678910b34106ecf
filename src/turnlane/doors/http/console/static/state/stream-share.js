// Which tabs may keep a conversation's stream open: the two that were looked at last. Others read
// in short requests, so any number of tabs leaves the browser connections for commands.

import { ROOT } from "../api.js";

const STREAMS = 2;

const tabs = new BroadcastChannel(`streams ${ROOT}`);
const thisTab = Math.random();

/** The tabs that claimed a stream after this one. @type {Set<number>} */
const later = new Set();
let claimed = 0;

export const share = {
  granted: () => !document.hidden && later.size < STREAMS,
  onChange: () => {},

  claim() {
    later.clear();
    claimed = Date.now();
    tabs.postMessage({ tab: thisTab, at: document.hidden ? 0 : claimed });
    share.onChange();
  },
};

tabs.onmessage = ({ data: { tab, at } }) => {
  if (at >= claimed) later.add(tab);
  else later.delete(tab);
  share.onChange();
};

addEventListener("focus", share.claim);
addEventListener("pagehide", () => tabs.postMessage({ tab: thisTab, at: 0 }));
document.addEventListener("visibilitychange", share.claim);
