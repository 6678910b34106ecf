// What needs a person, at the end of the transcript, each with its control.

import { h } from "../dom.js";
import { linkTo } from "../state/place.js";
import { preferences } from "../state/preferences.js";
import { clock, excerpt, t, tOr } from "../words.js";
import { strandedActions } from "./composer.js";
import { button, field, labelledData, name, problem, scrapField, submitted } from "./controls.js";
import { icon } from "./icons.js";
import { activity, prose } from "./turn.js";

/**
 * @typedef {import("../state/conversation.js").Conversation} Conversation
 * @typedef {import("../state/scraps.js").Scrap} Scrap
 */

const QUESTION_CHARACTERS = 20_000;

/** @param {Conversation} conversation @param {Set<string | null>} ended Turns whose output is in the transcript. */
export function turnPanels(conversation, ended) {
  const { lane, laneName, status, answers } = conversation;
  if (!lane || !status) return null;
  const { turn, failed } = lane;
  const isOpen = turn?.state === "interrupted" && !ended.has(turn.id) && lane.state !== "idle";
  return [
    status.attention.includes("trouble") && setAside(conversation),
    status.attention.includes("undelivered") && undelivered(conversation),
    failed && cutTurn(conversation, lane, failed),
    isOpen && cutTurn(conversation, lane, turn),
    lane.uncertain.map((step) => uncertain(conversation, step)),
    answers
      .stranded(laneName, lane.questions)
      .map(([id, scrap]) => closed(conversation, id, scrap)),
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

/** @param {Conversation} conversation */
const setAside = ({ desk }) =>
  panel(
    "store",
    "bad",
    "alert",
    t("update.conversation.set_aside"),
    h("p", null, t("wait.store")),
    desk.trouble && labelledData(t("turn.error"), desk.trouble),
  );

/** @param {Conversation} conversation */
function undelivered(conversation) {
  const row = (/** @type {Delivery} */ { id, text, address, state, error }) =>
    h(
      "li",
      { key: id },
      h("p.card-text", { dir: "auto" }, excerpt(text)),
      h("p.why", null, h("strong", null, t(`outbox.${state}`)), address && name(address)),
      error && labelledData(t("turn.error"), error),
      h(
        "div.actions",
        null,
        error &&
          button(t("action.retry"), () => conversation.command("POST", ["outbox", id, "retry"]), {
            key: "retry",
            class: "small",
          }),
        button(t("outbox.drop"), () => conversation.command("DELETE", ["outbox", id]), {
          class: "small",
        }),
      ),
    );
  const rows = h("ul.deliveries", null, conversation.desk.outbox.map(row));
  return panel("outbox", "bad", "alert", t("attention.undelivered"), rows);
}

/** @param {Conversation} conversation @param {Lane} lane @param {Turn} turn */
function cutTurn(conversation, lane, turn) {
  const failed = turn.state === "failed";
  const act = (/** @type {string} */ action) => () =>
    conversation.command("POST", [action], { lane: conversation.laneName });
  const title = t(failed ? "turn.failed" : turn.put_off ? "turn.put_off" : "turn.interrupted");
  const canResume = !failed && lane.state === "interrupted" && !conversation.status?.takeover;
  return panel(
    turn.id,
    failed ? "bad" : lane.state === "interrupted" ? "attention" : "calm",
    failed ? "alert" : "held",
    title,
    h(
      "p",
      null,
      turn.put_off ? t("cause.put_off") : turn.cause && tOr(`cause.${turn.cause}`, turn.cause),
      turn.due && ` ${t("turn.again", { time: clock(turn.due, "second") })}`,
    ),
    !failed &&
      lane.state === "waiting" &&
      !turn.due &&
      h("p.hint", null, tOr(`wait.${lane.waiting_for}`, "")),
    turn.error && labelledData(t(turn.put_off ? "question.data" : "turn.error"), turn.error),
    turn.id === lane.turn?.id && activity(conversation, turn.id),
    turn.id === lane.turn?.id &&
      turn.partial &&
      h(
        "div.partial",
        null,
        h("span.label", null, t("kind.partial")),
        prose(conversation.streamedBy(turn).shown),
      ),
    (failed ? lane.state !== "blocked" : lane.state === "interrupted") &&
      h(
        "div.actions",
        null,
        canResume &&
          button(t("action.resume"), act("resume"), {
            key: "resume",
            icon: "play",
            class: "primary",
          }),
        button(t("turn.dismiss"), act("dismiss")),
        canResume && lane.held > 0 && h("span.hint", null, t("turn.resume_hint")),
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
    h("p.subject", null, h("code", null, name(step.name)), " ", t("step.text")),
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
function asking(conversation, { id, text, html, options, data, audience, due, job }) {
  const asker = conversation.status?.jobs.find((each) => each.id === job)?.name ?? job;
  const { answers, laneName } = conversation;
  const scrap = answers.get(id) ?? { lane: laneName, text: "", about: excerpt(text) };
  const reply = async (/** @type {unknown} */ answer) => {
    const by = preferences.name || undefined;
    const body = { question: id, answer, by };
    await conversation.command("POST", ["answer"], body, () => answers.set(id, null));
  };
  return panel(
    id,
    "attention",
    "question",
    t(audience === "operator" ? "question.operator" : "question.title"),
    prose({ text: excerpt(text, QUESTION_CHARACTERS), html }),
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
          answerField(conversation, id, scrap),
          button(t("question.submit"), null, { type: "submit", class: "primary" }),
        ),
  );
}

/** @param {Conversation} conversation @param {string} id @param {Scrap} scrap */
const answerField = ({ answers }, id, scrap) =>
  scrapField(answers, id, scrap, {
    name: "answer",
    rows: 1,
    required: true,
    placeholder: t("question.field"),
    "aria-label": t("question.field"),
  });

/** A question has closed under the hands of someone who was answering it. @param {Conversation} conversation @param {string} id @param {Scrap} scrap */
const closed = (conversation, id, scrap) =>
  panel(
    id,
    "calm",
    "question",
    t("update.question.closed"),
    prose({ text: scrap.about ?? "" }),
    problem(t("question.too_late")),
    h("form.answer", { onsubmit: submitted(() => {}) }, answerField(conversation, id, scrap)),
    strandedActions(conversation, conversation.answers, id),
  );
