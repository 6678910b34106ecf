import { h } from "../dom.js";
import { t } from "../words.js";
import { button, field, select } from "./controls.js";

/** As the server has them, to show what a preset would set before it is saved. @type {Record<string, Omit<Policy, "preset">>} */
const PRESETS = {
  attended: {
    when_busy: "queue",
    drain: "one",
    recovery: "hold",
    capacity: 16,
    window: 0,
    max_wait: 5,
    max_attempts: 5,
    turn_timeout: null,
    head_start: false,
  },
  unattended: {
    when_busy: "fold",
    drain: "all",
    recovery: "retry",
    capacity: 1000,
    window: 1.5,
    max_wait: 5,
    max_attempts: 5,
    turn_timeout: 900,
    head_start: false,
  },
};
const YEAR_S = 365 * 24 * 3600;
const SECONDS = { min: 0, max: YEAR_S, step: "any", required: true };
const COUNT = { min: 1, max: 1e9, required: true };

/** For each field, its choices with the prefix of their strings, or the bounds of its number. */
const CHOICES = {
  when_busy: { prefix: "mode", values: ["queue", "fold", "now"] },
  drain: { prefix: "policy.drain", values: ["one", "all"] },
  recovery: { prefix: "policy.recovery", values: ["hold", "retry"] },
  head_start: { prefix: "policy.head_start", values: ["false", "true"] },
};
const NUMBERS = {
  capacity: COUNT,
  window: SECONDS,
  max_wait: SECONDS,
  max_attempts: COUNT,
  turn_timeout: { ...SECONDS, min: 0.001, required: false },
};

/** @param {string} preset */
export const presetPolicy = (preset) => /** @type {Policy} */ ({ ...PRESETS[preset], preset });

/** @param {Policy} policy @param {(preset: string) => unknown} choosePreset @param {string} chosen */
export function policyFields(policy, choosePreset, chosen) {
  const presets = Object.keys(PRESETS).map((preset) =>
    button(t(`policy.${preset}`), () => choosePreset(preset), {
      type: "button",
      "aria-pressed": policy.preset === preset,
    }),
  );
  const choices = Object.entries(CHOICES).map(([name, { prefix, values }]) => {
    const labels = Object.fromEntries(values.map((value) => [value, t(`${prefix}.${value}`)]));
    return field(t(`policy.${name}`), select({ name, initial: String(policy[name]) }, labels));
  });
  const numbers = Object.entries(NUMBERS).map(([name, bounds]) => {
    const placeholder = bounds.required ? null : t("policy.none");
    const initial = String(policy[name] ?? "");
    return field(
      t(`policy.${name}`),
      h("input", { name, type: "number", initial, placeholder, ...bounds }),
    );
  });
  const agent = field(
    t("policy.agent"),
    h("input", { name: "agent", initial: policy.agent ?? "", placeholder: t("policy.agent.own") }),
  );
  return [
    h("div.presets", null, presets),
    h("p.hint", null, t("policy.hint")),
    h("div.fields", { key: chosen }, choices, numbers, agent),
  ];
}

/** Only what the person changed, so the other fields go on following the server's policy. @param {Policy} policy @param {FormData} fields */
export function policyChanges(policy, fields) {
  const values = [...fields].map(
    ([name, text]) => /** @type {const} */ ([name, typed(name, text)]),
  );
  return Object.fromEntries(values.filter(([name, value]) => value !== (policy[name] ?? null)));
}

/** @param {string} name @param {FormDataEntryValue} text */
function typed(name, text) {
  if (text === "") return null;
  if (name === "head_start") return text === "true";
  return name in NUMBERS ? Number(text) : text;
}
