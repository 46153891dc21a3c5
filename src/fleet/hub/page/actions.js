// Buttons that do something, and only what the person meant.

import { element, make, setText } from "./dom.js";
import { explain, isAbandoned, isOutage } from "./hub.js";

/** Nobody can aim at a button that came to its place less than this ago. */
const SETTLING_MS = 500;

/** The names of the actions that are under way. @type {Set<string>} */
const underWay = new Set();
/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

/** Whether the notice says that the hub is away. */
let isAboutOutage = false;
addEventListener("recovered", () => isAboutOutage && notify(""));

/** Shows a line that stays in sight wherever the page is scrolled. @param {string} text @param {string} [tone] */
export function notify(text, tone = "remark") {
  isAboutOutage = false;
  element("notice").className = tone;
  setText(element("notice"), text);
}

/** Says that the buttons inside have just come or moved. @param {Element} place */
export function markMoved(place) {
  movedAt.set(place, performance.now());
}

/** @param {?Element} place @returns {boolean} */
function hasJustMoved(place) {
  if (!place) return false;
  return performance.now() - (movedAt.get(place) ?? -Infinity) < SETTLING_MS || hasJustMoved(place.parentElement);
}

/**
 * @param {string} label
 * @param {{subject?: string, barred?: string, primary?: boolean}} options `barred` says why it cannot be done
 * @param {() => unknown} action
 * @returns {HTMLButtonElement}
 */
export function button(label, { subject = "", barred = "", primary = false }, action) {
  const name = `${label} ${subject}`.trim();
  const made = make("button", { type: "button", ariaLabel: name, className: primary ? "primary" : "" }, label);
  if (underWay.has(name)) made.ariaBusy = "true";
  // A disabled button would lose the focus, and could not say why.
  if (barred) Object.assign(made, { ariaDisabled: "true", title: barred });
  made.onkeydown = (event) => {
    if (event.repeat && ["Enter", " "].includes(event.key)) event.preventDefault();
  };
  made.onclick = (event) => {
    // The second click of a double click was aimed at whatever the first one met.
    if (event.detail > 1) return;
    if (barred) notify(barred);
    else if (event.detail === 1 && hasJustMoved(made)) notify("The list moved under the pointer, so nothing was done.");
    else void perform(name, action);
  };
  return made;
}

/** A view may have made the button anew meanwhile. @param {string} name @param {boolean} isBusy */
function markBusy(name, isBusy) {
  if (isBusy) underWay.add(name);
  else underWay.delete(name);
  for (const shown of document.querySelectorAll("button")) {
    if (shown.ariaLabel === name) shown.ariaBusy = isBusy ? "true" : null;
  }
}

/** @param {string} name @param {() => unknown} action @returns {Promise<void>} */
async function perform(name, action) {
  if (underWay.has(name)) return;
  markBusy(name, true);
  notify("");
  try {
    await action();
  } catch (error) {
    if (isAbandoned(error)) return;
    notify(`“${name}” ${isOutage(error) ? "was not confirmed" : "did not work"}: ${explain(error)}`, "problem");
    isAboutOutage = isOutage(error);
  } finally {
    markBusy(name, false);
    dispatchEvent(new Event("acted"));
  }
}
