import { access, call, refused, route } from "../api.js";
import { h } from "../dom.js";
import { redraw, redrawNow } from "../redraw.js";
import { newId } from "../state/draft.js";
import { HOME, go, linkTo, place } from "../state/place.js";
import { prefer, preferences } from "../state/preferences.js";
import { signOut } from "../state/server.js";
import { LANGUAGES, duration, explain, t } from "../words.js";
import { button, field, name, problem, select, submitOnEnter, submitted } from "./controls.js";
import { policyChanges, policyFields, presetPolicy } from "./policy.js";

/**
 * `confirm` labels the button that calls `act`. The dialog stays, and shows the error, if that throws.
 * @typedef {{title: string, body: import("../dom.js").Children, confirm?: string, danger?: boolean, act?: (fields: FormData) => Promise<unknown>}} Dialog
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 */

const ID_BYTES = 256;
const TAKEOVER_S = [900, 3600, 8 * 3600];

let failure = "";
let acting = false;
/** The preset that has been clicked in the policy's dialog. */
let preset = "";

export const suggestId = () => `chat-${newId().slice(-5)}`;

/** @param {import("../state/place.js").DialogName} which */
export function openDialog(which) {
  place.dialog = which;
  failure = preset = "";
  redraw();
}

const close = () => document.querySelector("dialog")?.close();

/** @param {() => Promise<unknown> | undefined} act */
async function attempt(act) {
  if (acting) return;
  acting = true;
  failure = await Promise.resolve(act()).then(() => "", explain);
  acting = false;
  redraw();
}

export function dialog() {
  const content = contentOf(place.dialog, place.conversation);
  if (!content) return (place.dialog = null);
  const { title, body, confirm, danger, act } = content;
  return h(
    "dialog",
    {
      key: place.dialog,
      "aria-labelledby": "dialog-title",
      mount: (/** @type {HTMLDialogElement} */ element) => element.showModal(),
      onclose: () => {
        place.dialog = null;
        redrawNow();
      },
    },
    h(
      "form.stack",
      { onsubmit: submitted((fields) => attempt(() => act?.(fields).then(close))) },
      h("h2", { id: "dialog-title" }, title),
      body,
      problem(failure),
      h(
        "div.actions",
        null,
        button(t(confirm ? "action.cancel" : "action.close"), close),
        confirm && button(confirm, null, { type: "submit", class: danger ? "danger" : "primary" }),
      ),
    ),
  );
}

/** @param {typeof place.dialog} which @param {Conversation | null} conversation @returns {Dialog | null} */
function contentOf(which, conversation) {
  if (which === "new") return newConversation();
  if (which === "settings") return settings();
  if (!which || !conversation?.status) return null;
  if (which === "policy") return policy(conversation, conversation.status.policy);
  if (which === "takeover") return takeover(conversation);
  if (which === "rewrite") return rewrite(conversation);
  return which === "reset" ? reset(conversation) : erase(conversation);
}

/** @returns {Dialog} */
function newConversation() {
  const mount = (/** @type {HTMLInputElement} */ input) => {
    input.value = suggestId();
    input.select();
  };
  // A URL cannot carry an id with a slash, or of only dots, so the server could not explain those.
  const pattern = "(?!\\s*\\.*\\s*$)[^\\/]+";
  const input = h("input", {
    name: "id",
    required: true,
    autocomplete: "off",
    pattern,
    title: t("new.hint"),
    mount,
  });
  return {
    title: t("new.title"),
    body: field(t("new.id"), input, t("new.hint")),
    confirm: t("new.create"),
    async act(fields) {
      const id = String(fields.get("id")).trim();
      if (new Blob([id]).size > ID_BYTES) throw t("new.invalid");
      await call("PATCH", route(id, "policy"), {});
      go(linkTo(id));
    },
  };
}

/** @returns {Dialog} */
function settings() {
  /** @param {"theme" | "language"} which @param {Record<string, string>} labels */
  const choice = (which, labels) =>
    select(
      {
        initial: preferences[which],
        onchange: (/** @type {any} */ { target }) => prefer({ [which]: target.value }),
      },
      { "": t("settings.automatic"), ...labels },
    );
  const translated = document.documentElement.lang !== "en";
  return {
    title: t("settings.title"),
    body: [
      field(
        t("settings.theme"),
        choice("theme", { light: t("settings.light"), dark: t("settings.dark") }),
      ),
      field(
        t("settings.language"),
        choice("language", LANGUAGES),
        translated ? t("settings.translated") : "",
      ),
      access.token && button(t("token.forget"), signOut),
    ],
  };
}

/** Nothing changes until Save. @param {Conversation} conversation @param {Policy} stored @returns {Dialog} */
function policy(conversation, stored) {
  const rules = preset ? presetPolicy(preset) : stored;
  const choose = (/** @type {string} */ name) => {
    preset = name;
    redraw();
  };
  return {
    title: t("policy.title"),
    body: policyFields(rules, choose, preset),
    confirm: t("action.save"),
    async act(fields) {
      const changes = { ...(preset && { preset }), ...policyChanges(rules, fields) };
      await call("PATCH", route(conversation.id, "policy"), changes).catch((error) => {
        const name = String(fields.get("agent"));
        const isOfAgent = refused(error, "invalid") && "agent" in changes;
        throw isOfAgent ? t("policy.no_agent", { name }) : error;
      });
      await conversation.refresh();
    },
  };
}

/** @param {Conversation} conversation @returns {Dialog} */
function takeover(conversation) {
  const input = h("input", {
    name: "name",
    initial: preferences.name,
    maxlength: 100,
    autocomplete: "name",
  });
  const times = Object.fromEntries(TAKEOVER_S.map((seconds) => [seconds, duration(seconds)]));
  return {
    title: t("takeover.take"),
    body: [
      h("p", null, t("takeover.text")),
      field(t("takeover.name"), input, t("takeover.name.text")),
      field(
        t("takeover.timeout"),
        select({ name: "timeout", initial: "" }, { ...times, "": t("takeover.never") }),
      ),
    ],
    confirm: t("takeover.take"),
    async act(fields) {
      const name = String(fields.get("name")).trim();
      const body = { by: name || undefined, timeout: Number(fields.get("timeout")) || undefined };
      prefer({ name });
      /** @type {Status} */
      const { takeover } = await call("POST", route(conversation.id, "take-over"), body);
      await conversation.refresh();
      // With no name given, the application names its operator, and so only the bar can say who.
      const other = takeover?.by;
      if (name && other && other !== name) throw t("takeover.by", { name: other });
      conversation.writeTo(conversation.laneName, "person");
    },
  };
}

/** @param {Conversation} conversation @returns {Dialog} */
const reset = ({ id }) => ({
  title: t("reset.title"),
  body: h("p", null, t("reset.text")),
  confirm: t("action.reset"),
  act: () => call("POST", route(id, "reset")),
});

/** The new text stands for all the messages that the turn read. @param {Conversation} conversation @returns {Dialog} */
function rewrite({ id, rewriting, transcript }) {
  const turn = rewriting?.turn;
  const read = transcript.items.filter((item) => item.turn === turn && item.kind === "message");
  const mount = (/** @type {HTMLTextAreaElement} */ area) =>
    (area.value = read.map(({ text }) => text).join("\n\n"));
  const props = { name: "text", dir: "auto", rows: 3, mount, onkeydown: submitOnEnter };
  return {
    title: t("action.rewrite"),
    body: field(t("composer.label"), h("textarea", props), t("rewrite.text")),
    confirm: t("action.send"),
    act: (fields) => call("POST", route(id, "rewind"), { turn, text: fields.get("text") }),
  };
}

/** @param {Conversation} conversation @returns {Dialog} */
function erase({ id, lanes, draft }) {
  const unread = lanes.reduce(
    (sum, [, lane]) => sum + lane.queued + lane.held + lane.events + lane.feedback,
    0,
  );
  return {
    title: t("delete.title"),
    body: [
      h("p.subject", null, name(id)),
      h("p", null, t("delete.text")),
      h("p", { class: unread ? "warning" : "hint" }, t("delete.unread", { n: unread })),
    ],
    confirm: t("action.delete"),
    danger: true,
    async act() {
      await call("DELETE", route(id));
      draft.clear();
      go(HOME);
    },
  };
}
