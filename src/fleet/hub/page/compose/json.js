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

/** @returns {{node: HTMLElement, text: () => string, replace: (text: string) => void}} */
export function jsonForm() {
  const area = drafted("job file", make("textarea", { rows: 16 }));
  const undo = make("span");

  /** What was typed stays at hand, however many examples follow it. @param {string} text */
  function replace(text) {
    const isTyped = area.value.trim() && ![...EXAMPLES.values(), text].includes(area.value);
    if (isTyped) remember("replaced file", area.value);
    area.value = text;
    area.dispatchEvent(new Event("input", { bubbles: true }));
    offerUndo();
  }

  function offerUndo() {
    const replaced = recall("replaced file");
    update(undo, replaced ? button("Bring my text back", {}, () => replace(recall("replaced file") ?? "")) : "");
  }

  offerUndo();
  const examples = [...EXAMPLES].map(([type, text]) => button(type, { subject: "example" }, () => replace(text)));
  const node = make("div", { hidden: true }, bar(quiet("Start from"), ...examples, undo), labelled("Job file", area));
  return { node, text: () => area.value, replace };
}
