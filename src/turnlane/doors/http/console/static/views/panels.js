// What a lane needs from a person, at the end of the transcript: an answer, a resolution, a Resume.

import { h } from "../dom.js";
import { linkTo } from "../state/place.js";
import { clock, excerpt, t, tOr } from "../words.js";
import { button, field, labelledData, name, submitOnEnter, submitted } from "./controls.js";
import { icon } from "./icons.js";
import { activity, prose } from "./turn.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

const QUESTION_CHARACTERS = 20_000;

/** @param {Conversation} conversation @param {Set<string | null>} ended Turns whose output is in the transcript. */
export function turnPanels(conversation, ended) {
  const { lane } = conversation;
  if (!lane) return null;
  const { turn } = lane;
  const cut = turn && ["interrupted", "failed"].includes(turn.state) && !ended.has(turn.id);
  return [
    lane.waiting_for === "store" && setAside(),
    cut && cutTurn(conversation, lane, turn),
    lane.uncertain.map((step) => uncertain(conversation, step)),
    lane.questions.map((question) => asking(conversation, question)),
  ];
}

/** @param {string} key @param {string} tone @param {import("./icons.js").IconName} sign @param {string} title @param {import("../dom.js").Children[]} content */
const panel = (key, tone, sign, title, ...content) =>
  h(
    "section.panel",
    { key, "data-tone": tone, "aria-label": title },
    h("h2", null, icon(sign), title),
    content,
  );

const setAside = () =>
  panel("store", "bad", "alert", t("update.conversation.set_aside"), h("p", null, t("wait.store")));

/** @param {Conversation} conversation @param {Lane} lane @param {Turn} turn */
function cutTurn(conversation, lane, turn) {
  const failed = turn.state === "failed";
  const resume = () => conversation.command("POST", ["resume"], { lane: conversation.laneName });
  const title = t(failed ? "turn.failed" : "turn.interrupted");
  return panel(
    turn.id,
    failed ? "bad" : lane.state === "interrupted" ? "attention" : "calm",
    failed ? "alert" : "held",
    title,
    h(
      "p",
      null,
      turn.cause && tOr(`cause.${turn.cause}`, turn.cause),
      turn.due && ` ${t("turn.again", { time: clock(turn.due, "second") })}`,
    ),
    lane.state === "waiting" && !turn.due && h("p.hint", null, tOr(`wait.${lane.waiting_for}`, "")),
    turn.error && labelledData(t("turn.error"), turn.error),
    activity(conversation, turn.id),
    turn.partial &&
      h(
        "div.partial",
        null,
        h("span.label", null, t("kind.partial")),
        prose(conversation.streamedBy(turn).shown),
      ),
    lane.state === "interrupted" &&
      h(
        "div.actions",
        null,
        button(t("action.resume"), resume, { icon: "play", class: "primary" }),
        lane.held > 0 && h("span.hint", null, t("turn.resume_hint")),
      ),
  );
}

/** @param {Conversation} conversation @param {UncertainStep} step */
function uncertain(conversation, step) {
  /** @param {string} outcome @param {object} [more] */
  const resolve = (outcome, more) =>
    conversation.command("POST", ["resolve"], { step: step.id, outcome, ...more });
  const resolveDone = submitted((fields) => {
    try {
      resolve("done", { result: JSON.parse(String(fields.get("result")).trim() || "null") });
    } catch {
      conversation.tell({ says: t("step.not_json"), failed: true });
    }
  });
  /** @param {string} outcome @param {Record<string, unknown>} props */
  const resolution = (outcome, props) => [
    button(t(`step.${outcome}`), null, props),
    h("span.hint", null, t(`step.${outcome}.text`)),
  ];
  return panel(
    step.id,
    "bad",
    "alert",
    t("step.title"),
    h("p", null, h("code", null, name(step.name)), " ", t("step.text")),
    labelledData(t("tool.input"), step.input ?? null),
    h(
      "form.resolutions",
      { onsubmit: resolveDone },
      field(
        t("step.result"),
        h("input", { name: "result", dir: "ltr", autocomplete: "off", placeholder: "null" }),
      ),
      resolution("done", { type: "submit" }),
      resolution("not_done", { onclick: () => resolve("not_done") }),
      resolution("unknown", { onclick: () => resolve("unknown") }),
    ),
  );
}

/** @param {Conversation} conversation @param {Question} question */
function asking(conversation, { id, text, options, data, audience, due, job }) {
  const asker = conversation.status?.jobs.find((each) => each.id === job)?.name ?? job;
  const reply = (/** @type {unknown} */ answer) =>
    conversation.command("POST", ["answer"], { question: id, answer });
  return panel(
    id,
    "attention",
    "question",
    t(audience === "operator" ? "question.operator" : "question.title"),
    prose({ text: excerpt(text, QUESTION_CHARACTERS) }),
    data != null && labelledData(t("question.data"), data),
    (job || due) &&
      h(
        "p.why",
        null,
        job &&
          h("span", null, t("job.title"), " ", h("a", { href: linkTo(job) }, name(asker ?? ""))),
        due && h("span", null, t("question.due", { time: clock(due) })),
      ),
    options?.length
      ? h(
          "div.actions",
          null,
          options.map((option) => button(option, () => reply(option))),
        )
      : h(
          "form.answer",
          { onsubmit: submitted((fields) => reply(fields.get("answer"))) },
          h("textarea", {
            name: "answer",
            rows: 1,
            dir: "auto",
            required: true,
            placeholder: t("question.field"),
            "aria-label": t("question.field"),
            onkeydown: submitOnEnter,
          }),
          button(t("question.submit"), null, { type: "submit", class: "primary" }),
        ),
  );
}
