// What the browser keeps for the console. Storage may be full or forbidden; the page works without.

import { ROOT } from "../api.js";

/** @typedef {"localStorage" | "sessionStorage"} Area */

/** Behind a proxy, one origin may have several servers. @param {string} name */
export const storageKey = (name) => `turnlane ${new URL(ROOT).pathname} ${name}`;

/** @param {string} name @param {Area} [area] @returns {any} */
export function recall(name, area = "localStorage") {
  try {
    return JSON.parse(window[area].getItem(storageKey(name)) ?? "null");
  } catch {
    return null;
  }
}

/** Null forgets. @param {string} name @param {unknown} value @param {Area} [area] */
export function remember(name, value, area = "localStorage") {
  try {
    window[area].removeItem(storageKey(name));
    if (value !== null) window[area].setItem(storageKey(name), JSON.stringify(value));
  } catch {
    // The value lives on in memory, until the tab closes.
  }
}

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** @param {(store: IDBObjectStore) => IDBRequest} use */
async function withFiles(use) {
  try {
    if (!database) {
      const opening = indexedDB.open("turnlane");
      opening.onupgradeneeded = () => opening.result.createObjectStore("files");
      database = settled(opening);
    }
    const transaction = (await database).transaction("files", "readwrite");
    return await settled(use(transaction.objectStore("files")));
  } catch {
    return undefined;
  }
}

/** @param {string} name @returns {Promise<any[]>} */
export const recallFiles = async (name) =>
  (await withFiles((store) => store.get(storageKey(name)))) ?? [];

/** @param {string} name @param {object[]} files */
export const rememberFiles = (name, files) =>
  withFiles((store) =>
    files.length ? store.put(files, storageKey(name)) : store.delete(storageKey(name)),
  );
