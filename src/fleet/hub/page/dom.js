// The few ways in which the page is built. Nothing here ever parses text as HTML.

/** @param {string} id @returns {HTMLElement} */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Content} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text @param {string} [tone] good, bad, wary or busy @returns {HTMLElement} */
export const badge = (text, tone = "") => make("span", { className: `badge ${tone}` }, text);

/** @param {...Content} children @returns {HTMLElement} */
export const quiet = (...children) => make("span", { className: "quiet" }, ...children);

/** @param {...Content} children @returns {HTMLElement} */
export const bar = (...children) => make("div", { className: "bar" }, ...children);

/** One below the other, without those that are empty. @param {...(Content | undefined)} parts @returns {HTMLElement} */
export const lines = (...parts) => make("div", {}, ...parts.flatMap((part) => (part ? [make("div", {}, part)] : [])));

/** @param {string} href @param {...Content} children @returns {HTMLAnchorElement} */
export const link = (href, ...children) => make("a", { href }, ...children);

/** @param {string} label @param {HTMLElement} control @returns {HTMLElement} */
export const labelled = (label, control) => make("label", {}, make("span", {}, label), control);

/** Puts `shop-2` before `shop-10`. */
export const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** A table breaks a cell's words only if one of them is too long for any column. @param {HTMLElement} cell */
export function allowBreaksIfLong(cell) {
  const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
  let isLong = false;
  while (!isLong && texts.nextNode()) isLong = /[^\s-]{21}/.test(texts.currentNode.textContent ?? "");
  cell.classList.toggle("long", isLong);
}

/** A screen reader repeats an alert each time that it is set. @param {HTMLElement} place @param {string} text */
export function setText(place, text) {
  if (place.textContent !== text) place.textContent = text;
}

/**
 * Replaces the content only if it differs, so that a selection stays. The focus returns to the same
 * control or else to `place`, and never to another control, which a held key would then press.
 * @param {HTMLElement} place
 * @param {...Content} children
 */
export function update(place, ...children) {
  const wanted = /** @type {HTMLElement} */ (place.cloneNode());
  wanted.append(...children);
  if (wanted.isEqualNode(place)) return;
  const focused = place.contains(document.activeElement) ? document.activeElement : null;
  place.replaceChildren(...wanted.childNodes);
  if (!focused || focused === place) return;
  /** @param {Element} control */
  const nameOf = (control) => control.ariaLabel ?? control.textContent;
  const controls = /** @type {HTMLElement[]} */ ([...place.querySelectorAll("a, button")]);
  place.tabIndex = -1;
  (controls.find((control) => nameOf(control) === nameOf(focused)) ?? place).focus({ preventScroll: true });
}
