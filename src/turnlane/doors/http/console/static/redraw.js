// State calls `redraw` when it has changed. However often that is, the page is drawn once a frame.

const HIDDEN_MS = 500;

let draw = () => {};
let asked = false;

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
}

export function redraw() {
  if (asked) return;
  asked = true;
  // A hidden tab gets no frames, and its title must still count what needs a person.
  if (document.hidden) setTimeout(redrawNow, HIDDEN_MS);
  else requestAnimationFrame(redrawNow);
}

/** For a change that the next keystroke must find already on the page. */
export function redrawNow() {
  asked = false;
  draw();
}

addEventListener("resize", redraw);
// A frame that was asked for just before the tab was hidden never comes.
document.addEventListener("visibilitychange", redrawNow);
