// A job file as text, with examples to start from.

import { button } from "../actions.js";
import { bar, labelled, make, quiet, update } from "../dom.js";
import { recall, remember } from "../session.js";
import { drafted } from "./drafted.js";

const INPUTS = {
  crawl: { start: "https://example.com/", maxPages: 10 },
  "http.batch": { requests: [{ id: "home", url: "https://example.com/" }] },
  "browser.batch": { pages: [{ id: "home", url: "https://example.com/", extract: ["jsonLd", "screenshot"] }] },
  exec: { command: "uname -a" },
};
const EXAMPLES = new Map(Object.entries(INPUTS).map(([type, input]) => [type, JSON.stringify({ type, input }, null, 2)]));
const MAX_REPLACED = 20;

/** The texts that others took the place of, the latest last. @returns {string[]} */
const replacedTexts = () => JSON.parse(recall("replaced files") ?? "[]");

/** @returns {JobForm & {replace: (text: string) => void}} */
export function jsonForm() {
  const area = drafted("job file", make("textarea", { rows: 16 }));
  const undo = make("span");

  /** @returns {string[]} the present text, unless nothing would be lost with it */
  const worthKeeping = () => (area.value.trim() && ![...EXAMPLES.values()].includes(area.value) ? [area.value] : []);

  /** @param {string} text @param {string[]} kept */
  function show(text, kept) {
    remember("replaced files", JSON.stringify([...new Set(kept)].filter((other) => other !== text).slice(-MAX_REPLACED)));
    area.value = text;
    area.dispatchEvent(new Event("input", { bubbles: true }));
    offerUndo();
  }

  /** What was typed stays at hand, however many texts follow it. @param {string} text */
  const replace = (text) => show(text, [...replacedTexts(), ...worthKeeping()]);

  /** Each press goes back one more text, and in the end round to the first. */
  function bringBack() {
    const kept = replacedTexts();
    show(kept.pop() ?? "", [...worthKeeping(), ...kept]);
  }

  function offerUndo() {
    const count = replacedTexts().length;
    update(undo, count ? button("Bring my text back", {}, bringBack) : "", count > 1 ? quiet(` ${count} texts are kept`) : "");
  }

  offerUndo();
  const examples = [...EXAMPLES].map(([type, text]) => button(type, { subject: "example" }, () => replace(text)));
  const node = make("div", { hidden: true }, bar(quiet("Start from"), ...examples, undo), labelled("Job file", area));
  return { node, text: () => area.value, replace };
}
