// One page of a job's items, failures or rows. Reading stops as soon as the page is full.

import { skipped } from "../address.js";
import { make } from "../dom.js";
import { PAGE_ROWS, pager } from "../table.js";
import { itemView } from "./item.js";
import { asText, hasFailed, parseExactly } from "./read.js";

/** A page of large items is shorter. */
const MAX_PAGE_CHARACTERS = 50_000_000;
const MAX_CELL_CHARACTERS = 2000;

/** @param {string} text @returns {HTMLElement} */
const nothing = (text) => make("p", { className: "empty" }, text);

/**
 * @param {AsyncIterable<?string>} texts
 * @param {{urls: string[], onlyFailures: boolean, isSingle: boolean}} options
 * @returns {Promise<HTMLElement[]>}
 */
export async function itemList(texts, { urls, onlyFailures, isSingle }) {
  const views = [];
  let toSkip = skipped();
  let number = 0;
  let characters = 0;
  for await (const json of texts) {
    number += 1;
    // An item that cannot be read may have failed.
    if (onlyFailures && json !== null && !hasFailed(JSON.parse(json))) continue;
    if (toSkip > 0) {
      toSkip -= 1;
      continue;
    }
    if (views.length === PAGE_ROWS || characters > MAX_PAGE_CHARACTERS) return [...views, pager(views.length, true)];
    views.push(itemView(json, { number, url: urls[number - 1], isOpen: isSingle }));
    characters += json?.length ?? 0;
  }
  return [...(views.length ? views : [nothing(onlyFailures ? "No failures here." : "No items here.")]), pager(views.length, false)];
}

/** @param {unknown} value @returns {HTMLElement} */
function cell(value) {
  const text = value === null || value === undefined ? "" : asText(value);
  return make("td", {}, text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}… (cut)` : text);
}

/** @param {AsyncIterable<?string>} texts @param {string[]} fields @returns {Promise<HTMLElement[]>} */
export async function rowList(texts, fields) {
  const body = make("tbody");
  const remark = make("p", { className: "remark" });
  let toSkip = skipped();
  let hasMore = false;
  for await (const json of texts) {
    if (json === null) {
      remark.textContent = "The rows of an item that is too large for this page are missing. The download has them.";
      continue;
    }
    const count = JSON.parse(json).rows?.length ?? 0;
    if (count <= toSkip) {
      toSkip -= count;
      continue;
    }
    const item = parseExactly(json);
    const room = PAGE_ROWS - body.rows.length;
    for (const row of item.rows.slice(toSkip, toSkip + room)) {
      const values = new Map(Object.entries(row));
      body.append(make("tr", {}, ...fields.map((field) => cell(values.get(field))), cell(item.finalUrl ?? item.url)));
    }
    hasMore = count > toSkip + room;
    toSkip = 0;
    if (hasMore) break;
  }
  const head = make("thead", {}, make("tr", {}, ...[...fields, "Page"].map((title) => make("th", { scope: "col" }, title))));
  const table = make("div", { className: "scrolls", tabIndex: 0, role: "region", ariaLabel: "Rows" }, make("table", {}, head, body));
  return [remark, body.rows.length ? table : nothing("No rows here."), pager(body.rows.length, hasMore)];
}
