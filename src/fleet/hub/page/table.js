// A table that is kept up to date while people work in it.

import { markMoved } from "./actions.js";
import { changed, parameter, skipped } from "./address.js";
import { bar, link, make, quiet, setText, update } from "./dom.js";

export const PAGE_ROWS = 50;
/** A pointer that has moved so lately may be on its way to a button. */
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

  /** @param {string[]} titles */
  constructor(titles) {
    this.titles = titles;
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
    const restsOnActions = this.#isMouse && this.#body.querySelector('[data-title="Actions"]:hover') !== null;
    const hasButtons = this.#body.querySelector("button") !== null;
    return restsOnActions || (hasButtons && performance.now() - this.#pointerMovedAt < AIMING_MS);
  }

  /** No row comes, goes or changes its place. @param {Row[]} rows */
  #showInPlace(rows) {
    const wanted = new Map(rows.map((row) => [row.key, row]));
    const shown = [...this.#body.rows];
    for (const row of shown) {
      const cells = wanted.get(row.dataset.key ?? "")?.cells;
      row.classList.toggle("gone", !cells);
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
    [...row.cells].forEach((cell, column) => update(cell, ...(cells[column] ? [cells[column]] : [])));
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

/** Links to the parts before and after. @param {number} shown @param {boolean} hasMore @returns {HTMLElement} */
export function pager(shown, hasMore) {
  const skip = skipped();
  return bar(
    skip ? link(changed({ skip: String(Math.max(0, skip - PAGE_ROWS) || "") }), "Previous") : "",
    shown && (skip || hasMore) ? quiet(`${skip + 1} to ${skip + shown}`) : "",
    hasMore ? link(changed({ skip: String(skip + shown) }), "Next") : "",
  );
}

/** The same for a list that the hub gives in pages, newest first. @param {string} [next] @returns {HTMLElement} */
export function pagerByAge(next) {
  return bar(parameter("after") ? link(changed({ after: "" }), "Newest") : "", next ? link(changed({ after: next }), "Older") : "");
}
