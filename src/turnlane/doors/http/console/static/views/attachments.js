// A file is fetched with the token and handed over from memory, so no URL ever holds the token.

import { download, passOver, route } from "../api.js";
import { h } from "../dom.js";
import { explain, size, t } from "../words.js";
import { name } from "./controls.js";
import { icon } from "./icons.js";

/** @typedef {import("../state/conversation.js").Conversation} Conversation */

// Not SVG: opened in a tab of its own, it would be a document of this origin.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PREVIEW_BYTES = 5_000_000;
const SAVE_MS = 60_000;

/** @param {Conversation} conversation @param {Attachment[]} files */
export const attachments = (conversation, files) =>
  files.length > 0 &&
  h(
    "div.attachments",
    null,
    files.map((file) => attachment(conversation, file)),
  );

/** @param {Conversation} conversation @param {Attachment} file */
function attachment(conversation, file) {
  const label = name(file.name || (file.size === null ? file.url : t("chat.attachment")));
  if (file.size === null) {
    const href = /^https?:\/\//i.test(file.url) ? file.url : null;
    return h(
      "a.file",
      { key: file.id, href, target: "_blank", rel: "noopener noreferrer" },
      icon("link"),
      label,
    );
  }
  const pictured = PICTURES.includes(file.media_type) && file.size <= PREVIEW_BYTES;
  const mount = (/** @type {HTMLImageElement} */ image) =>
    previewInSight(image, conversation, file);
  return h(
    "button.file",
    { key: file.id, type: "button", onclick: () => save(conversation, file) },
    pictured ? h("img", { alt: "", mount }) : icon("file"),
    label,
    h("span.hint", null, size(file.size)),
  );
}

/** @param {Conversation} conversation @param {Attachment} file @param {string} type */
async function objectUrl({ id }, file, type) {
  const bytes = await download(route(id, "attachments", file.id));
  return URL.createObjectURL(new Blob([bytes], { type }));
}

/** @param {Conversation} conversation @param {Attachment} file */
export async function fetchFile({ id }, file) {
  const bytes = await download(route(id, "attachments", file.id));
  return new File([bytes], file.name ?? file.id, { type: file.media_type });
}

/** @param {HTMLImageElement} image @param {Conversation} conversation @param {Attachment} file */
function previewInSight(image, conversation, file) {
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    const url = await objectUrl(conversation, file, file.media_type).catch(passOver);
    if (!url) return;
    observer.disconnect();
    image.onload = image.onerror = () => URL.revokeObjectURL(url);
    image.src = url;
  });
  observer.observe(image);
}

/** @param {Conversation} conversation @param {Attachment} file */
async function save(conversation, file) {
  try {
    const href = await objectUrl(conversation, file, "application/octet-stream");
    Object.assign(document.createElement("a"), { href, download: file.name || file.id }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
  } catch (error) {
    conversation.tell({ says: explain(error), failed: true });
  }
}
