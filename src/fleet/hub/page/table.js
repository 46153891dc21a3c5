// A table that is kept up to date while people work in it.

import { markMoved } from "./actions.js";
import { changed, parameter, skipped } from "./address.js";
import { allowBreaksIfLong, bar, element, link, make, quiet, setText, update } from "./dom.js";

export const PAGE_ROWS = 50;
/** After a touch, the finger may be on its way to a button or a link for so long. */
const AIMING_MS = 3000;

export class Table {
  #body = make("tbody");
  #empty = make("p", { className: "empty" });
  #held = make("p", { className: "held", role: "status" });
  #pointerMovedAt = -Infinity;
  /** After a touch, `:hover` stays where the finger was. */
  #isMouse = false;
  /** The address that the rows belong to. */
  #hash = "";

  /** @param {string[]} titles @param {{isLog?: boolean}} [options] a log's rows stay true when they leave the page */
  constructor(titles, { isLog = false } = {}) {
    this.titles = titles;
    this.isLog = isLog;
    const head = make("thead", {}, make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title))));
    this.node = make("div", { className: "card listing" }, make("table", {}, head, this.#body), this.#empty, this.#held);
    this.#body.onpointermove = this.#body.onpointerdown = (event) => {
      this.#pointerMovedAt = performance.now();
      this.#isMouse = event.pointerType === "mouse";
    };
    this.#body.onpointerleave = () => (this.#pointerMovedAt = -Infinity);
  }

  /** @param {Row[]} rows @param {string} ifEmpty */
  show(rows, ifEmpty) {
    const isSameList = this.#hash === location.hash;
    this.#hash = location.hash;
    const placesBefore = this.#placesOfButtons();
    if (isSameList && this.#isAimedAt()) this.#showInPlace(rows);
    else this.#showInOrder(rows);
    setText(this.#empty, this.#body.rows.length ? "" : ifEmpty);
    for (const [row, places] of this.#placesOfButtons()) {
      // A button that is gone cannot be hit by mistake.
      if (isSameList && places.some((place) => !placesBefore.get(row)?.includes(place))) markMoved(row);
    }
  }

  /** @returns {boolean} */
  #isAimedAt() {
    return this.#isMouse ? this.#body.matches(":hover") : performance.now() - this.#pointerMovedAt < AIMING_MS;
  }

  /** No row comes, goes or changes its place. @param {Row[]} rows */
  #showInPlace(rows) {
    const wanted = new Map(rows.map((row) => [row.key, row]));
    const shown = [...this.#body.rows];
    for (const row of shown) {
      const cells = wanted.get(row.dataset.key ?? "")?.cells;
      row.classList.toggle("gone", !cells && !this.isLog);
      if (cells) this.#fill(row, cells);
    }
    const isBehind = shown.length !== rows.length || shown.some((row, at) => row.dataset.key !== rows[at]?.key);
    setText(this.#held, isBehind ? "The list has changed. It holds still until the pointer leaves." : "");
  }

  /** @param {Row[]} rows */
  #showInOrder(rows) {
    const focused = /** @type {HTMLElement} */ (document.activeElement);
    const hadFocus = this.#body.contains(focused);
    const keys = new Set(rows.map((row) => row.key));
    for (const row of [...this.#body.rows]) {
      if (!keys.has(row.dataset.key ?? "")) row.remove();
    }
    const known = new Map([...this.#body.rows].map((row) => [row.dataset.key, row]));
    const ordered = rows.map(({ key, cells }, at) => {
      const row = known.get(key) ?? this.#newRow(key);
      if (this.#body.rows[at] !== row) this.#body.insertBefore(row, this.#body.rows[at] ?? null);
      return { row, cells };
    });
    // Moving a row takes its focus away.
    this.node.tabIndex = -1;
    if (hadFocus) (focused.isConnected ? focused : this.node).focus({ preventScroll: true });
    for (const { row, cells } of ordered) {
      row.classList.remove("gone");
      this.#fill(row, cells);
    }
    setText(this.#held, "");
  }

  /** @param {string} key @returns {HTMLTableRowElement} */
  #newRow(key) {
    const row = make("tr");
    row.dataset.key = key;
    // At a phone's width each cell shows its own title.
    for (const title of this.titles) row.insertCell().dataset.title = title;
    return row;
  }

  /** @param {HTMLTableRowElement} row @param {Content[]} cells */
  #fill(row, cells) {
    for (const [column, cell] of [...row.cells].entries()) {
      update(cell, ...(cells[column] ? [cells[column]] : []));
      allowBreaksIfLong(cell);
    }
  }

  /** Roughly, since a column may widen by a few pixels. @returns {Map<Element, string[]>} */
  #placesOfButtons() {
    /** @param {HTMLElement} button */
    const placeOf = (button) => {
      const { right, top } = button.getBoundingClientRect();
      return `${button.ariaLabel} ${Math.round(right / 16)} ${Math.round(top / 8)}`;
    };
    return new Map([...this.#body.rows].map((row) => [row, [...row.querySelectorAll("button")].map(placeOf)]));
  }
}

/** The part of a list that the address asks for. @template T @param {T[]} all @returns {T[]} */
export const pageOf = (all) => all.slice(skipped(), skipped() + PAGE_ROWS);

/** A link to another part of a list, which is then shown from its top. @param {string} label @param {Record<string, string>} changes */
function pageLink(label, changes) {
  const made = link(changed(changes), label);
  made.onclick = (event) => {
    // With these keys, the link opens elsewhere.
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    const section = made.closest("section");
    (section ?? document.body).scrollIntoView();
    if (!section) element("title").focus({ preventScroll: true });
  };
  return made;
}

/** Links to the parts before and after. @param {number} shown @param {boolean} hasMore @returns {HTMLElement} */
export function pager(shown, hasMore) {
  const skip = skipped();
  return bar(
    skip ? pageLink("Previous", { skip: String(Math.max(0, skip - PAGE_ROWS) || "") }) : "",
    shown && (skip || hasMore) ? quiet(`${skip + 1} to ${skip + shown}`) : "",
    hasMore ? pageLink("Next", { skip: String(skip + shown) }) : "",
  );
}

/** The same for a list that the hub gives in pages, newest first. @param {string} [next] @returns {HTMLElement} */
export function pagerByAge(next) {
  return bar(parameter("after") ? pageLink("Newest", { after: "" }) : "", next ? pageLink("Older", { after: next }) : "");
}
