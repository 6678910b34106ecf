// Joins the state to the views, and starts the console.

import { patch } from "./dom.js";
import { drawWith } from "./redraw.js";
import { conversations } from "./state/conversations.js";
import { followUrl, place } from "./state/place.js";
import { loadPreferences } from "./state/preferences.js";
import { connect, server } from "./state/server.js";
import { share } from "./state/stream-share.js";
import { notingMoves } from "./steady.js";
import { page, pageTitle } from "./views/page.js";
import { keepingScroll } from "./views/scroll.js";

const root = /** @type {Element} */ (document.getElementById("app"));

server.onConnect = () => {
  conversations.reload();
  place.conversation?.refresh();
};

server.onSummaries = (summaries) => {
  conversations.hear(summaries);
  const { conversation } = place;
  const summary = summaries.findLast(({ id }) => id === conversation?.id);
  if (summary) conversation?.hearOf(summary);
};

share.onChange = () => place.conversation?.followIfGranted();

await loadPreferences();
drawWith(() => {
  notingMoves(() => keepingScroll(place.conversation, () => patch(root, page())));
  document.title = pageTitle();
});
addEventListener("hashchange", followUrl);
// A page that comes back from the browser's cache has heard nothing meanwhile.
addEventListener("pageshow", ({ persisted }) => persisted && connect());
followUrl();
connect();
