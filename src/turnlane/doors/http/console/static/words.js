// The catalog of the person's language, and numbers and times as that language writes them.

import { Refusal } from "./api.js";

export const LANGUAGES = {
  en: "English",
  ar: "العربية",
  de: "Deutsch",
  es: "Español",
  fr: "Français",
  hi: "हिन्दी",
  id: "Bahasa Indonesia",
  ja: "日本語",
  ko: "한국어",
  pt: "Português",
  ru: "Русский",
  zh: "简体中文",
};

/** @type {Record<string, string>} */
let catalog = {};
let formats = formatsOf("en");

/** @param {string} locale */
function formatsOf(locale) {
  /** @param {string} unit */
  const amount = (unit) => {
    const unitDisplay = unit === "byte" ? "long" : "short";
    return new Intl.NumberFormat(locale, {
      style: "unit",
      unit,
      unitDisplay,
      maximumFractionDigits: 1,
    });
  };
  return {
    number: new Intl.NumberFormat(locale),
    minute: new Intl.DateTimeFormat(locale, { timeStyle: "short" }),
    second: new Intl.DateTimeFormat(locale, { timeStyle: "medium" }),
    day: new Intl.DateTimeFormat(locale, { month: "short", day: "numeric" }),
    durations: ["second", "minute", "hour"].map(amount),
    sizes: ["byte", "kilobyte", "megabyte"].map(amount),
  };
}

/** Loads `wanted`, or with none, the first of the browser's languages that has a catalog. @param {string} wanted */
export async function speak(wanted) {
  const base = (/** @type {string} */ locale) => locale.split("-")[0];
  const locale = [wanted, ...navigator.languages].find((each) => base(each) in LANGUAGES) ?? "en";
  const response = await fetch(new URL(`catalogs/${base(locale)}.json`, import.meta.url));
  catalog = (await response.json()).strings;
  // Some systems report a locale such as en-US@posix, which Intl refuses.
  formats = formatsOf(/^\w\w-\w\w$/.test(locale) ? locale : base(locale));
  document.documentElement.lang = base(locale);
  document.documentElement.dir = base(locale) === "ar" ? "rtl" : "ltr";
}

/** The string for `key`, with each `{name}` filled in. @param {string} key @param {Record<string, string | number>} [values] */
export function t(key, values = {}) {
  return (catalog[key] ?? key).replace(/\{(\w+)\}/g, (_, name) =>
    typeof values[name] === "number" ? count(values[name]) : values[name],
  );
}

/** For names that the server may add to: `fallback` where the catalog has no `key`. @param {string} key @param {string} fallback */
export const tOr = (key, fallback) => catalog[key] ?? fallback;

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Refusal ? tOr(`error.${error.code}`, error.message) : String(error);

/** @param {number} number */
export const count = (number) => formats.number.format(number);

/** Changes when the same thing would be worded otherwise: in another language, or on a new day. */
export const wording = () => `${document.documentElement.lang} ${new Date().toDateString()}`;

/** @param {Date} date */
const isToday = (date) => date.toDateString() === new Date().toDateString();

/** The time of day, with the day unless it is today. @param {string} time @param {"minute" | "second"} [precision] */
export function clock(time, precision = "minute") {
  const date = new Date(time);
  return (isToday(date) ? "" : `${formats.day.format(date)}, `) + formats[precision].format(date);
}

/** The time if it is today, and otherwise the day. @param {string} time */
export function dayOrClock(time) {
  const date = new Date(time);
  return (isToday(date) ? formats.minute : formats.day).format(date);
}

/** @param {number} value @param {number} step @param {Intl.NumberFormat[]} units */
function scaled(value, step, units) {
  const power = value < step ? 0 : value < step * step ? 1 : 2;
  return units[power].format(value / step ** power);
}

/** @param {number} seconds */
export const duration = (seconds) => scaled(Math.max(0, seconds), 60, formats.durations);

/** @param {number} bytes */
export const size = (bytes) => scaled(bytes, 1000, formats.sizes);

/** The start of a text that may be a megabyte long. @param {string} text @param {number} [length] */
export const excerpt = (text, length = 300) =>
  text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text;

/** Tells a screen reader, and nobody else. @param {string} text */
export function announce(text) {
  const region = /** @type {Element} */ (document.getElementById("spoken"));
  region.append(Object.assign(document.createElement("p"), { textContent: text }));
  while (region.childElementCount > 3) region.firstElementChild?.remove();
}
