// What is typed into a form outlasts a reload, another view and a new token, but not a sign-out.

import { recall, remember } from "../session.js";

/** @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control @param {string} name @param {Control} control @returns {Control} */
export function drafted(name, control) {
  Object.assign(control, { autocomplete: "off", spellcheck: false, value: recall(name) ?? control.value });
  control.addEventListener("input", () => remember(name, control.value));
  return control;
}
