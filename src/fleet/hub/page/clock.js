// Times, by the hub's clock: the viewer's may be hours off.

import { make, setText } from "./dom.js";

/** What to add to `performance.now()`. */
let offset = Date.now() - performance.now();

/** @param {?string} date the `Date` header of an answer that has just come */
export function setClock(date) {
  const time = Date.parse(date ?? "");
  if (time) offset = time - performance.now();
}

/** @returns {number} */
export const now = () => performance.now() + offset;

/** @param {number} ms @returns {string} */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}

/** @param {string} iso @returns {string} */
function age(iso) {
  const ms = now() - Date.parse(iso);
  if (ms < 60_000) return "just now";
  return ms < 120_000 ? "1 min ago" : `${duration(ms)} ago`;
}

/** @param {string} iso @returns {HTMLElement} */
export const moment = (iso) => make("time", { dateTime: iso }, new Date(iso).toLocaleString());

/** @param {string} iso @returns {HTMLElement} */
export const ago = (iso) => make("time", { className: "age", dateTime: iso, title: new Date(iso).toLocaleString() }, age(iso));

/** Ages go on growing while the hub is away. */
export function renewAges() {
  for (const time of document.querySelectorAll("time")) {
    if (time.className === "age") setText(time, age(time.dateTime));
  }
}
