// One item of a job's results. Whatever a page or a command wrote is shown as text.

import { badge, make, quiet } from "../dom.js";
import { asText, hasFailed, parseExactly, wasCanceled } from "./read.js";

const MAX_SHOWN_CHARACTERS = 100_000;
const MAX_SCREENSHOT_CHARACTERS = 10_000_000;
/** These stand in the item's title. */
const IN_TITLE = ["id", "url", "status", "error", "errorDetail", "code", "truncated"];

/** @param {string} text @returns {HTMLElement} */
export function textBlock(text) {
  const block = make("div", {}, make("pre", { tabIndex: 0 }, text.slice(0, MAX_SHOWN_CHARACTERS)));
  if (text.length > MAX_SHOWN_CHARACTERS) block.append(make("p", { className: "remark" }, "This is only the start. The download has all of it."));
  return block;
}

/** @param {Item} item @returns {string} */
function verdict(item) {
  if (!("stdout" in item)) return [item.status || "", item.error].filter(Boolean).join(" ") || "no status";
  if (item.timedOut) return "timed out";
  if (item.canceled) return "canceled";
  return item.code === null ? "stopped" : `exit ${item.code}`;
}

/** @param {Item} item @returns {string} */
function toneOf(item) {
  if (wasCanceled(item)) return "";
  if (hasFailed(item)) return "bad";
  return "stdout" in item && item.deniedHosts ? "wary" : "good";
}

/** @param {string} name @param {unknown} value @returns {HTMLElement[]} */
function member(name, value) {
  const isEmpty = value === "" || value === false || (Array.isArray(value) && !value.length);
  if (isEmpty || IN_TITLE.includes(name)) return [];
  if (name === "screenshot" && typeof value === "string" && value.length < MAX_SCREENSHOT_CHARACTERS) {
    return [make("h4", {}, name), make("img", { src: `data:image/png;base64,${value}`, alt: "Screenshot of the page" })];
  }
  return [make("h4", {}, name), textBlock(asText(value, 2))];
}

/**
 * @param {?string} json `null` if it is too long to read
 * @param {{number: number, url?: string, isOpen: boolean}} about `url` is the one that the job's file gives it
 * @returns {HTMLElement}
 */
export function itemView(json, { number, url, isOpen }) {
  if (json === null) return make("p", { className: "item" }, badge("not read"), ` Item ${number} is too large for this page. The download has it.`);
  const item = JSON.parse(json);
  const title = make("summary", {}, badge(verdict(item), toneOf(item)));
  if (item.id !== undefined) title.append(" ", make("b", {}, String(item.id)));
  title.append(" ", make("span", {}, String(item.url ?? url ?? item.finalUrl ?? "")));
  if (item.truncated) title.append(" ", badge("truncated", "wary"));
  if (item.errorDetail) title.append(" ", quiet(String(item.errorDetail)));
  const details = make("details", { className: "item", open: isOpen }, title);
  const expand = () => details.append(...Object.entries(parseExactly(json)).flatMap(([name, value]) => member(name, value)));
  if (isOpen) expand();
  else details.addEventListener("toggle", expand, { once: true });
  return details;
}
