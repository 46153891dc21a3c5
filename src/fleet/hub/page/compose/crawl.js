// A short form that makes a crawl's job file.

import { button } from "../actions.js";
import { bar, labelled, make } from "../dom.js";
import { drafted } from "./drafted.js";

/** @param {string} text @returns {string[]} */
const linesOf = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

/** @param {string} text a `name=CSS` on each line @returns {Record<string, string>} */
function fieldsOf(text) {
  const fields = new Map();
  for (const line of linesOf(text)) {
    const [, name, selector] = line.match(/^([^=[]+?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw new Error(`Write the column "${line}" as a name, = and a selector, such as price=.price`);
    if (fields.has(name)) throw new Error(`There are two columns called "${name}".`);
    fields.set(name, selector);
  }
  return Object.fromEntries(fields);
}

/** @param {Record<string, string>} typed @returns {string} */
function jobFile({ name, start = "", follow, only, each, columns = "", pages }) {
  const urls = start.split(/\s+/).filter(Boolean);
  if (!urls.length) throw new Error("Give a URL to start at.");
  if (each && !columns) throw new Error("Name at least one column for the rows.");
  if (pages && !/^\d+$/.test(pages)) throw new Error("Write the most pages as a whole number, such as 500.");
  const input = {
    start: urls.map((url) => (/^[a-z]+:\/\//i.test(url) ? url : `https://${url}`)),
    follow: follow || undefined,
    only: only || undefined,
    maxPages: pages ? Number(pages) : undefined,
    rows: columns ? { each: each || undefined, fields: fieldsOf(columns) } : undefined,
  };
  return JSON.stringify({ type: "crawl", name: name || undefined, input }, null, 2);
}

/** @param {(text: string) => void} editAsJson @returns {{node: HTMLElement, text: () => string}} */
export function crawlForm(editAsJson) {
  /** @type {[key: string, label: string, control: HTMLInputElement | HTMLTextAreaElement][]} */
  const controls = [
    ["start", "Start at", make("input", { inputMode: "url", placeholder: "https://shop.example/pans" })],
    ["follow", "Links to follow, as CSS (all, if empty)", make("input", { placeholder: "a[rel=next]" })],
    ["only", "Only paths that start with", make("input", { placeholder: "/pans" })],
    ["pages", "Most pages", make("input", { inputMode: "numeric", placeholder: "1000" })],
    ["each", "Each row, as CSS (a row for each page, if empty)", make("input", { placeholder: ".product" })],
    ["columns", "Columns, one on each line (Markdown, if empty)", make("textarea", { rows: 3, placeholder: "name=h2\nlink=a@href" })],
    ["name", "Name of the job", make("input", { placeholder: "prices" })],
  ];
  const text = () => jobFile(Object.fromEntries(controls.map(([key, , control]) => [key, control.value.trim()])));
  const fields = controls.map(([key, label, control]) => labelled(label, drafted(`crawl ${key}`, control)));
  return { node: make("div", {}, ...fields, bar(button("Edit as JSON", {}, () => editAsJson(text())))), text };
}
