// Saves what a route gives, byte for byte. A plain link could not send the token.

import { button, notify } from "../actions.js";
import { make } from "../dom.js";
import { blob } from "../hub.js";

const KEPT_MS = 60_000;

/** @param {string} label @param {string} path @param {string} fileName @returns {HTMLElement} */
export function downloadButton(label, path, fileName) {
  return button(label, {}, async () => {
    notify(`Fetching ${fileName}…`);
    const href = URL.createObjectURL(await blob(path));
    make("a", { href, download: fileName }).click();
    notify("");
    setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
  });
}
