import { h } from "../dom.js";
import { redraw } from "../redraw.js";
import { signIn } from "../state/server.js";
import { explain, t } from "../words.js";
import { button, field, focus, problem, submitted } from "./controls.js";
import { logo } from "./sidebar.js";

let failure = "";

/** @param {FormData} fields */
async function submit(fields) {
  try {
    await signIn(String(fields.get("token")).trim(), fields.has("keep"));
    failure = "";
  } catch (error) {
    failure = explain(error);
  }
  redraw();
}

export const signInPage = () =>
  h(
    "main.sign-in",
    null,
    h(
      "form.stack",
      { method: "post", onsubmit: submitted(submit) },
      logo(),
      h("h1", { tabindex: -1 }, t("token.title")),
      h("p.hint", null, t("token.text")),
      field(
        t("token.label"),
        h("input", {
          name: "token",
          type: "password",
          required: true,
          autocomplete: "off",
          mount: focus,
        }),
      ),
      h("label.check", null, h("input", { name: "keep", type: "checkbox" }), t("token.keep")),
      problem(failure),
      button(t("token.submit"), null, { type: "submit", class: "primary" }),
    ),
  );
