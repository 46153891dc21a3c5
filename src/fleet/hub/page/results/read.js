// Reads results of any size as they come. They have an item on each line.

import { LONG_SILENCE_MS, pieces } from "../hub.js";

/** A longer item is only in the download. */
const MAX_ITEM_CHARACTERS = 30_000_000;

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<?string>} each item's JSON, or `null` for one that is too long
 */
export async function* itemTexts(id, signal) {
  const decoder = new TextDecoder();
  /** @type {?string} */
  let line = "";
  for await (const piece of pieces("GET", `jobs/${id}/result`, { signal, silenceMs: LONG_SILENCE_MS })) {
    for (const [at, part] of decoder.decode(piece, { stream: true }).split("\n").entries()) {
      if (at > 0) {
        yield* itemOn(line);
        line = "";
      }
      line = line !== null && line.length < MAX_ITEM_CHARACTERS ? line + part : null;
    }
  }
  yield* itemOn(line);
}

/** @param {?string} line @returns {Generator<?string>} */
function* itemOn(line) {
  if (line === null) return yield null;
  const item = line.trim().replace(/^\[/, "").replace(/[\],]$/, "");
  if (item) yield item;
}

/** Numbers keep their spelling, which a JavaScript number would round. @param {string} json @returns {Item} */
export function parseExactly(json) {
  /** @type {(key: string, value: unknown, context?: any) => unknown} */
  const keep = (_, value, context) => (typeof value === "number" ? JSON.rawJSON(context.source) : value);
  return JSON.parse(json, keep);
}

/**
 * The names in each of an item's rows, as they are written. An object would put one like `2020` first.
 * @param {string} json
 * @returns {string[][]}
 */
export function namesInRows(json) {
  // Inside a string the quotes would be escaped, so this finds only names.
  const marked = JSON.parse(json.replace(/([{,]\s*")(\d+"\s*:)/g, "$1\\u0000$2"));
  return marked.rows.map((/** @type {Item} */ row) => Object.keys(row).map((name) => name.replace("\0", "")));
}

/** @param {unknown} value @param {number} [indent] @returns {string} */
export const asText = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));

/** @param {Item} item @returns {boolean} */
export const wasCanceled = (item) => item.error === "canceled" || item.canceled === true;

/** @param {Item} item as `JSON.parse` gives it @returns {boolean} */
export const hasFailed = (item) => !wasCanceled(item) && ("stdout" in item ? item.code !== 0 : Boolean(item.error) || item.status >= 400);
