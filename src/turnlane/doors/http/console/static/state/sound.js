// Two soft notes when work is done. They are synthesised, so there is no file to load.

import { sleep } from "../api.js";
import { preferences } from "./preferences.js";

const NOTES_HZ = [659, 880];
const QUIET_MS = 1500;

/** @type {AudioContext | undefined} */
let audio;
let quietUntil = 0;

// A browser lets a page make sound only once a person has used it.
function wake() {
  if (preferences.sound) (audio ??= new AudioContext()).resume();
}
addEventListener("click", wake);
addEventListener("keydown", wake);

/** @param {AudioContext} context */
function play(context) {
  NOTES_HZ.forEach((frequency, index) => {
    const start = context.currentTime + index * 0.13;
    const volume = new GainNode(context, { gain: 0 });
    volume.gain.setValueAtTime(0.15, start).exponentialRampToValueAtTime(0.001, start + 0.5);
    const note = new OscillatorNode(context, { frequency });
    note.connect(volume).connect(context.destination);
    note.start(start);
    note.stop(start + 0.5);
  });
}

export function chime() {
  const context = audio;
  if (!preferences.sound || !context || performance.now() < quietUntil) return;
  quietUntil = performance.now() + QUIET_MS;
  if (!navigator.locks) return play(context);
  // Every tab hears of the same work, and the one that gets the lock speaks for all.
  navigator.locks.request("turnlane sound", { ifAvailable: true }, async (lock) => {
    if (!lock) return;
    play(context);
    await sleep(QUIET_MS);
  });
}
