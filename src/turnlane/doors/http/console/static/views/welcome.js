// What a store with no conversation shows: the idea, and one click that plays it out.

import { call, route } from "../api.js";
import { h } from "../dom.js";
import { redraw } from "../redraw.js";
import { newId } from "../state/draft.js";
import { go, linkTo } from "../state/place.js";
import { explain, t } from "../words.js";
import { button, problem } from "./controls.js";
import { openDialog, suggestId } from "./dialogs.js";
import { icon } from "./icons.js";
import { logo } from "./sidebar.js";

/** @type {[import("./icons.js").IconName, string][]} */
const IDEAS = [
  ["edit", "write"],
  ["clock", "queue"],
  ["held", "crash"],
];

let failure = "";
let trying = false;

async function tryThreeMessages() {
  if (trying) return;
  trying = true;
  const id = suggestId();
  try {
    for (const sample of ["first", "second", "third"]) {
      await call("POST", route(id, "messages"), { id: newId(), text: t(`welcome.${sample}`) });
      go(linkTo(id));
    }
  } catch (error) {
    failure = explain(error);
  }
  trying = false;
  redraw();
}

export const ideas = () =>
  h(
    "ul.ideas",
    null,
    IDEAS.map(([name, idea]) =>
      h(
        "li",
        null,
        icon(name),
        h("strong", null, t(`idea.${idea}`)),
        h("span", null, t(`idea.${idea}.text`)),
      ),
    ),
  );

export const welcome = () =>
  h(
    "main.welcome",
    null,
    h(
      "div.hero",
      null,
      logo(),
      h("h1", { tabindex: -1 }, t("welcome.title")),
      h("p", null, t("welcome.text")),
      h(
        "div.actions",
        null,
        button(t("welcome.try"), tryThreeMessages, { class: "primary", icon: "play" }),
        button(t("welcome.start"), () => openDialog("new")),
      ),
      problem(failure),
      ideas(),
    ),
  );
