// Controls whose values are parameters of the address.

import { changed, parameter } from "./address.js";
import { bar, labelled, link, make, update } from "./dom.js";

/** @param {string} name @param {string} value */
function choose(name, value) {
  location.hash = changed({ [name]: value.trim(), after: "", skip: "" });
}

/** Follows the address from now on, as after Back. @param {HTMLElement} control @param {() => void} read */
function follow(control, read) {
  read();
  control.dataset.filter = "";
  control.addEventListener("readdress", read);
}

export function syncFilters() {
  for (const control of document.querySelectorAll("[data-filter]")) control.dispatchEvent(new Event("readdress"));
}

/** @param {string} label @param {string} name @returns {HTMLElement} */
export function textFilter(label, name) {
  const input = make("input", { type: "search", autocomplete: "off", spellcheck: false });
  input.onchange = () => choose(name, input.value);
  // Its cross empties it without a change event.
  input.oninput = () => input.value || choose(name, "");
  follow(input, () => (input.value = parameter(name)));
  return labelled(label, input);
}

/** @param {string} label @param {string} name @param {string[]} values @returns {HTMLElement} */
export function choiceFilter(label, name, values) {
  const select = make("select", {}, new Option("all", ""), ...values.map((value) => new Option(value)));
  select.onchange = () => choose(name, select.value);
  follow(select, () => (select.value = parameter(name).toLowerCase()));
  return labelled(label, select);
}

/** @param {string} label @param {string} name @returns {HTMLElement} */
export function switchFilter(label, name) {
  const box = make("input", { type: "checkbox" });
  box.onchange = () => choose(name, box.checked ? "true" : "");
  follow(box, () => (box.checked = parameter(name) === "true"));
  return make("label", { className: "switch" }, box, label);
}

/**
 * Shows the exact filters that a link has set, each with a way to take it off.
 * @param {Record<string, string>} labels by the parameter's name
 * @returns {HTMLElement}
 */
export function exactFilters(labels) {
  const place = bar();
  place.classList.add("fields");
  follow(place, () => {
    const given = Object.entries(labels).filter(([name]) => parameter(name));
    const chips = given.map(([name, label]) => {
      const chip = link(changed({ [name]: "", after: "", skip: "" }), `${label}: ${parameter(name)} ✕`);
      return Object.assign(chip, { className: "chip", ariaLabel: `Remove the filter ${label}: ${parameter(name)}` });
    });
    update(place, ...chips);
  });
  return place;
}

/** Whether one of the texts has what the parameter `find` asks for. @param {string[]} texts @returns {boolean} */
export const isFound = (texts) => texts.some((text) => text.toLowerCase().includes(parameter("find").toLowerCase()));
