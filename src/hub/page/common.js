// Calls to the hub, and the few ways in which the page is built. Nothing here ever parses text as HTML.

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path below /v1/
 * @param {{body?: string, key?: string}} [more]
 * @returns {Promise<Response>}
 */
export async function call(method, path, { body, key } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, ...(key && { "Idempotency-Key": key }) };
  const response = await fetch(`v1/${path}`, { method, headers, body }).catch(() => {
    throw new Refusal(0, "The hub does not answer.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.error ?? `The hub answered ${response.status}.`);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await call("GET", path)).json();

/** @param {string} id @returns {HTMLElement} */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id @returns {HTMLInputElement} */
export const field = (id) => /** @type {HTMLInputElement} */ (element(id));

/** @param {string} id @returns {HTMLDialogElement} */
export const dialog = (id) => /** @type {HTMLDialogElement} */ (element(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text @param {string} [tone] good, bad, wary or busy @returns {HTMLElement} */
export const badge = (text, tone = "") => make("span", { className: `badge ${tone}` }, text);

/**
 * Runs an action, and shows what went wrong in the element `place`.
 * @param {string} place
 * @param {() => Promise<unknown>} action
 * @returns {Promise<void>}
 */
export async function attempt(place, action) {
  let problem = "";
  try {
    await action();
  } catch (error) {
    problem = error instanceof Error ? error.message : String(error);
  }
  // A screen reader repeats an alert each time that it is set.
  if (element(place).textContent !== problem) element(place).textContent = problem;
}

/**
 * Brings a table up to date, touching only the cells that changed, so that focus and selection stay.
 * @param {string} id of the table's body
 * @param {[key: string, cells: (Node | string)[]][]} rows
 * @returns {void}
 */
export function fill(id, rows) {
  const body = /** @type {HTMLTableSectionElement} */ (element(id));
  const keys = new Set(rows.map(([key]) => key));
  [...body.rows].filter((row) => !keys.has(row.dataset.key ?? "")).forEach((row) => row.remove());
  const known = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  let next = body.firstChild;
  for (const [key, cells] of rows) {
    const row = known.get(key) ?? make("tr", {}, ...cells.map(() => make("td", {})));
    row.dataset.key = key;
    if (row === next) next = row.nextSibling;
    else body.insertBefore(row, next);
    cells.forEach((content, column) => {
      const [old, cell] = [row.cells[column], make("td", {}, content)];
      if (!old || old.isEqualNode(cell)) return;
      const hadFocus = old.contains(document.activeElement);
      old.replaceWith(cell);
      if (hadFocus) cell.querySelector("button")?.focus();
    });
  }
}
