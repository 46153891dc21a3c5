// One page of a job's items, failures or rows. Reading stops as soon as the page is full.

import { skipped } from "../address.js";
import { allowBreaksIfLong, make } from "../dom.js";
import { PAGE_ROWS, pager } from "../table.js";
import { itemView } from "./item.js";
import { asText, hasFailed, namesInRows, parseExactly } from "./read.js";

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
  const made = make("td", {}, text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}… (cut)` : text);
  allowBreaksIfLong(made);
  return made;
}

/**
 * A row's values by column, with those of its browser page's `fields`.
 * @param {Item} item
 * @param {number} at
 * @param {string[]} names
 * @returns {Map<string, unknown>}
 */
function valuesOf(item, at, names) {
  const values = new Map(names.map((name) => [name, item.rows[at][name]]));
  for (const [name, value] of Object.entries(item.fields ?? {})) values.set(values.has(name) ? `fields.${name}` : name, value);
  return values;
}

/** @param {{values: Map<string, unknown>, page: string}[]} rows @param {string[]} fields those that the job's file names */
function rowTable(rows, fields) {
  // The columns of a whole table are known only from its rows.
  const columns = [...new Set([...fields, ...rows.flatMap(({ values }) => [...values.keys()])])];
  const titles = [...columns.map((name) => make("th", { scope: "col" }, name)), make("th", { scope: "col" }, "Found on")];
  const lines = rows.map(({ values, page }) => make("tr", {}, ...columns.map((name) => cell(values.get(name))), cell(page)));
  const table = make("table", {}, make("thead", {}, make("tr", {}, ...titles)), make("tbody", {}, ...lines));
  return make("div", { className: "scrolls", tabIndex: 0, role: "region", ariaLabel: "Rows" }, table);
}

/** @param {AsyncIterable<?string>} texts @param {string[]} fields @returns {Promise<HTMLElement[]>} */
export async function rowList(texts, fields) {
  /** @type {{values: Map<string, unknown>, page: string}[]} */
  const rows = [];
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
    const room = PAGE_ROWS - rows.length;
    for (const [at, names] of [...namesInRows(json).entries()].slice(toSkip, toSkip + room)) {
      rows.push({ values: valuesOf(item, at, names), page: item.finalUrl ?? item.url });
    }
    hasMore = count > toSkip + room;
    toSkip = 0;
    if (hasMore) break;
  }
  return [remark, rows.length ? rowTable(rows, fields) : nothing("No rows here."), pager(rows.length, hasMore)];
}
