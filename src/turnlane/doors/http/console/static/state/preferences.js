// Theme, language, sound and the operator's name: chosen once, for every tab.

import { redraw } from "../redraw.js";
import { speak } from "../words.js";
import { recall, remember, storageKey } from "./storage.js";

export const preferences = { theme: "", language: "", sound: false, name: "" };

async function apply() {
  document.documentElement.dataset.theme = preferences.theme;
  redraw();
  await speak(preferences.language);
  redraw();
}

/** @param {Partial<typeof preferences>} changes */
export function prefer(changes) {
  remember("preferences", Object.assign(preferences, changes));
  // With the server away no catalog loads, and the page keeps the language that it has.
  apply().catch(() => {});
}

export function loadPreferences() {
  Object.assign(preferences, recall("preferences"));
  return apply();
}

addEventListener("storage", ({ key }) => {
  if (key === storageKey("preferences")) loadPreferences().catch(() => {});
});
