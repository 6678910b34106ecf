import { h } from "../dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";

const PATHS = {
  alert: "M12 4 2.5 20h19zM12 10v4m0 3v.01",
  attach: "m20 11-8 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 5 5l-8 8a1.6 1.6 0 0 1-2.5-2.5L15 7",
  back: "m15 5-7 7 7 7",
  board: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z",
  check: "m5 12.5 4.5 4.5L19 7",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  down: "M12 5v14m-6-6 6 6 6-6",
  edit: "m4 20 1-4L16 5l3 3L8 19zM14 7l3 3",
  event: "M13 3 5 13.5h6L10 21l9-11h-6z",
  feedback: "M4 12a8 8 0 0 1 14-5l2 2m0-5v5h-5M20 12a8 8 0 0 1-14 5l-2-2m0 5v-5h5",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  held: "M9 6v12M15 6v12",
  job: "M6 4v9a4 4 0 0 0 4 4h9m-4-4 4 4-4 4",
  link: "M14 4h6v6m0-6-9 9M18 14v6H4V6h6",
  more: "M5 11.5v1M12 11.5v1M19 11.5v1",
  muted: "M4 9v6h4l5 4V5L8 9zM17 10l4 4m0-4-4 4",
  notice: `${RING}M12 11v5m0-8v.01`,
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M4.5 20a7.5 6 0 0 1 15 0",
  play: "M8 5v14l11-7z",
  plus: "M12 5v14M5 12h14",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7m0 3v.01`,
  reset: "M4 12a8 8 0 1 0 3-6L4 9m0-5v5h5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20 20",
  settings: "M4 7h9m4 0h3M4 17h3m4 0h9M15 5v4M9 15v4",
  sound: "M4 9v6h4l5 4V5L8 9zM16.5 9a4 4 0 0 1 0 6M19 6.5a8 8 0 0 1 0 11",
  stop: "M7 7h10v10H7z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  up: "M12 19V5m-6 6 6-6 6 6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h(
    `svg.icon.icon-${name}`,
    { viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
