// Shows a job's results. Whatever a page or a command wrote is shown as text.

import { attempt, badge, call, dialog, element, make } from "./common.js";

/** A result may be gigabytes long; past these, it is there to download. */
const MAX_CHARACTERS = 30_000_000;
const MAX_FIELD_CHARACTERS = 100_000;

/** @param {string} id @returns {Promise<void>} */
export function showResults(id) {
  const list = make("div", {});
  element("viewer-title").textContent = `Results of ${id}`;
  element("results").replaceChildren(list);
  element("download").onclick = () => attempt("viewer-problem", () => download(id));
  dialog("viewer").showModal();
  return attempt("viewer-problem", async () => {
    for await (const item of items(await call("GET", `jobs/${id}/result`))) {
      if (!list.isConnected) return;
      list.append(item ? view(item, !list.firstChild) : make("p", { className: "quiet" }, "The rest is in the download."));
    }
    if (!list.firstChild) list.append(make("p", { className: "quiet" }, "The job had no items."));
  });
}

/**
 * Results have an item on each line, so they can be read as they come. `null` stands for those left unread.
 * @param {Response} response
 * @returns {AsyncGenerator<Record<string, unknown> | null>}
 */
async function* items(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let [line, total] = ["", 0];
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const [first = "", ...others] = read.value.split("\n");
      line += first;
      for (const start of others) {
        if (line.startsWith("{")) yield JSON.parse(line.endsWith(",") ? line.slice(0, -1) : line);
        line = start;
      }
      if ((total += read.value.length) > MAX_CHARACTERS) return yield null;
    }
  } finally {
    await reader.cancel();
  }
}

/** @param {Record<string, unknown>} item @param {boolean} open @returns {HTMLElement} */
function view(item, open) {
  const isCommand = "stdout" in item;
  const verdict = isCommand ? (item.code === null ? "stopped" : `exit ${item.code}`) : String(item.error ?? item.status);
  const isGood = isCommand ? item.code === 0 : !item.error && Number(item.status) < 400;
  const title = make("summary", {}, badge(verdict, isGood ? "good" : "bad"), make("b", {}, String(item.id ?? "Command")));
  title.append(make("span", { className: "quiet" }, String(item.url ?? "")));
  const details = make("details", { open }, title);
  const expand = () => details.append(...Object.entries(item).flatMap(([name, value]) => part(name, value)));
  if (open) expand();
  else details.addEventListener("toggle", expand, { once: true });
  return details;
}

/** @param {string} name @param {unknown} value @returns {HTMLElement[]} */
function part(name, value) {
  const inTitle = ["id", "url", "status", "error", "code"].includes(name);
  if (inTitle || value === "" || value === false || (Array.isArray(value) && !value.length)) return [];
  if (name === "screenshot" && typeof value === "string") {
    return [make("h3", {}, name), make("img", { src: `data:image/png;base64,${value}`, alt: "Screenshot of the page" })];
  }
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  const cut = text.length > MAX_FIELD_CHARACTERS ? " (the start; the rest is in the download)" : "";
  return [make("h3", {}, name + cut), make("pre", { tabIndex: 0 }, text.slice(0, MAX_FIELD_CHARACTERS))];
}

/** @param {string} id @returns {Promise<void>} */
async function download(id) {
  const href = URL.createObjectURL(await (await call("GET", `jobs/${id}/result`)).blob());
  make("a", { href, download: `${id}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
