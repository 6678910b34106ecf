import { focusHome, h } from "../dom.js";
import { conversations } from "../state/conversations.js";
import { place } from "../state/place.js";
import { server } from "../state/server.js";
import { count, t } from "../words.js";
import { board } from "./board.js";
import { chat } from "./chat.js";
import { button } from "./controls.js";
import { dialog } from "./dialogs.js";
import { icon } from "./icons.js";
import { sidebar } from "./sidebar.js";
import { signInPage } from "./sign-in.js";
import { welcome } from "./welcome.js";

export function page() {
  if (server.needsToken) return signInPage();
  const { conversation } = place;
  const empty = conversations.loaded && conversations.arranged.total === 0;
  const main = conversation
    ? chat(conversation)
    : empty
      ? welcome()
      : conversations.loaded && board();
  const view = conversation ? "chat" : empty ? "welcome" : place.board ? "board" : "list";
  return [
    button(t("page.skip"), focusHome, { class: "skip" }),
    server.state === "offline" &&
      h(
        "p.offline",
        { role: "alert" },
        icon("alert"),
        h("span", null, h("strong", null, t("server.lost")), " ", t("server.lost.text")),
      ),
    h("div.frame", { "data-view": view, "data-connection": server.state }, sidebar(), main),
    dialog(),
  ];
}

export function pageTitle() {
  if (server.needsToken) return "turnlane";
  const { needsYou } = conversations.arranged;
  const parts = [
    server.state === "offline" && t("server.offline"),
    place.conversation?.id,
    "turnlane",
  ];
  return (needsYou ? `(${count(needsYou)}) ` : "") + parts.filter(Boolean).join(" · ");
}
