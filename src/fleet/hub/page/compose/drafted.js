// What is typed into a form outlasts a reload and a visit to another view, but not a sign-out.

import { recall, remember } from "../session.js";

/** @template {HTMLInputElement | HTMLTextAreaElement} Control @param {string} name @param {Control} control @returns {Control} */
export function drafted(name, control) {
  Object.assign(control, { autocomplete: "off", spellcheck: false, value: recall(name) ?? control.value });
  control.addEventListener("input", () => remember(name, control.value));
  return control;
}
