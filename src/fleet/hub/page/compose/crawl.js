// A short form that makes a crawl's job file.

import { button } from "../actions.js";
import { bar, labelled, make, setText } from "../dom.js";
import { explain } from "../hub.js";
import { drafted } from "./drafted.js";

/**
 * A field has its `path` in the job file, by which a mistake names it.
 * @typedef {{path: string, label: string, hint?: string, control: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement}} Field
 */

/** @returns {Record<string, Field>} */
function newFields() {
  const line = (/** @type {string} */ placeholder, inputMode = "text") => make("input", { placeholder, inputMode });
  const renders = [new Option("for pages that need it", "auto"), new Option("for every page", "true"), new Option("never", "false")];
  const columns = make("textarea", { rows: 3, placeholder: "name=h2\nlink=a@href" });
  return {
    start: { path: "input.start", label: "Start at", control: line("https://shop.example/pans", "url") },
    name: { path: "name", label: "Name of the job", control: line("prices") },
    follow: { path: "input.follow", label: "Links to follow", hint: "CSS; all, if empty", control: line("a[rel=next]") },
    only: { path: "input.only", label: "Only paths that start with", control: line("/pans") },
    pages: { path: "input.maxPages", label: "Most pages", control: line("1000", "numeric") },
    render: { path: "input.render", label: "Use the browser", control: make("select", {}, ...renders) },
    each: { path: "input.rows.each", label: "Each row", hint: "CSS; a row for each page, if empty", control: line(".product") },
    table: { path: "input.rows.table", label: "Or a whole table", hint: "CSS", control: line("table.prices") },
    columns: { path: "input.rows.fields", label: "Columns", hint: "one on each line; if empty, Markdown or all of the table's", control: columns },
  };
}

/** Stands before each column's name until the file is text, or one like `2020` would move to the front. */
const KEEPS_PLACE = "\0";

/** @param {string} text a `name=CSS` on each line @returns {Record<string, string>} */
function columnsOf(text) {
  const columns = new Map();
  for (const line of text.split("\n").map((line) => line.trim()).filter(Boolean)) {
    const [, name, selector] = line.match(/^([^=[]+?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw new Error(`input.rows.fields: write "${line}" as a name, = and a selector, such as price=.price`);
    if (columns.has(KEEPS_PLACE + name)) throw new Error(`input.rows.fields: two are called "${name}"`);
    columns.set(KEEPS_PLACE + name, selector);
  }
  return Object.fromEntries(columns);
}

/** Its own refusals start with a path, as the hub's do. @param {Record<string, string>} typed @returns {string} */
function jobFile({ name, start = "", follow, only, each, table, columns = "", pages, render }) {
  const urls = start.split(/\s+/).filter(Boolean);
  if (!urls.length) throw new Error("input.start: give a URL");
  if (pages && !/^\d+$/.test(pages)) throw new Error("input.maxPages: write a whole number, such as 500");
  if (each && table) throw new Error("input.rows.table: give either this or input.rows.each");
  if (each && !columns) throw new Error("input.rows.fields: name at least one for the rows");
  const rows = { each: each || undefined, table: table || undefined, fields: columns ? columnsOf(columns) : undefined };
  const input = {
    start: urls.map((url) => (/^[a-z]+:\/\//i.test(url) ? url : `https://${url}`)),
    follow: follow || undefined,
    only: only || undefined,
    maxPages: pages ? Number(pages) : undefined,
    render: render === "auto" ? undefined : render === "true",
    rows: columns || table ? rows : undefined,
  };
  return JSON.stringify({ type: "crawl", name: name || undefined, input }, null, 2).replaceAll('"\\u0000', '"');
}

/** @param {(text: string) => void} editAsJson @returns {JobForm} */
export function crawlForm(editAsJson) {
  const fields = newFields();
  const mistake = make("p", { className: "problem", role: "alert", id: "mistake" });
  const text = () => jobFile(Object.fromEntries(Object.entries(fields).map(([key, { control }]) => [key, control.value.trim()])));

  function clearMistake() {
    mistake.remove();
    for (const { control } of Object.values(fields)) {
      control.ariaInvalid = null;
      control.removeAttribute("aria-describedby");
    }
  }

  /** @param {string} message @returns {boolean} */
  function showAtField(message) {
    clearMistake();
    const field = Object.values(fields).find(({ path }) => message.startsWith(path) && /^[:.[]/.test(message.slice(path.length)));
    if (!field) return false;
    // What follows the path is an index, which means nothing here, or a column's name.
    const rest = message.slice(field.path.length).replace(/^\[\d+\]/, "").replace(/^\./, ", ");
    const inOurWords = Object.values(fields).reduce((said, { path, label }) => (path === "name" ? said : said.replaceAll(path, `“${label}”`)), rest);
    setText(mistake, field.label + inOurWords);
    field.control.closest("label")?.after(mistake);
    field.control.ariaInvalid = "true";
    field.control.setAttribute("aria-describedby", mistake.id);
    field.control.focus();
    mistake.scrollIntoView({ block: "nearest" });
    return true;
  }

  function edit() {
    try {
      editAsJson(text());
    } catch (error) {
      if (!showAtField(explain(error))) throw error;
    }
  }

  const places = Object.entries(fields).map(([key, { label, hint, control }]) =>
    make("div", { className: key === "columns" ? "wide" : "" }, labelled(hint ? `${label} (${hint})` : label, drafted(`crawl ${key}`, control))),
  );
  const node = make("div", {}, make("div", { className: "pairs" }, ...places), bar(button("Edit as JSON", {}, edit)));
  node.addEventListener("input", clearMistake);
  return { node, text, showAtField };
}
