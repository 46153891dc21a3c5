// A job's results: counts, downloads, and the part that the address asks for.

import { changed, parameter, skipped } from "../address.js";
import { bar, link, make, quiet, setText, update } from "../dom.js";
import { explain, get, isAbandoned, isOutage } from "../hub.js";
import { badItems, counted } from "../job-parts.js";
import { downloadButton } from "./download.js";
import { itemList, rowList } from "./lists.js";
import { itemTexts } from "./read.js";

/** A batch's items have no URL of their own. @param {Job} job @param {string} fileText @returns {string[]} */
function urlsOf(job, fileText) {
  if (job.type !== "http.batch" || !fileText) return [];
  return JSON.parse(fileText).input.requests.map((/** @type {Item} */ request) => request.url);
}

export class ResultsPanel {
  #head = make("div", { className: "spread" });
  #tabs = make("nav", { ariaLabel: "Parts of the results" });
  #status = make("p", { className: "quiet", role: "status" });
  #list = make("div", { tabIndex: -1 });
  node = make("section", { className: "card padded", hidden: true }, this.#head, this.#tabs, this.#status, this.#list);

  /** Empty for a job without rows. @type {?string[]} */
  #rowFields = null;
  /** Names the part that is shown, or being read. */
  #part = "";
  #reading = new AbortController();

  /** @param {Job} job @param {string} fileText @param {AbortSignal} signal @returns {Promise<void>} */
  async refresh(job, fileText, signal) {
    this.node.hidden = !job.hasResults;
    if (!job.hasResults) return;
    this.#rowFields ??= /** @type {string[]} */ ((await get(`jobs/${job.id}/columns`, signal)).rows ?? []);
    const fields = this.#rowFields;
    const tabs = job.type === "exec" ? [] : [...(fields.length || job.rows !== undefined ? ["rows"] : []), "items", "failures"];
    const tab = tabs.find((name) => name === parameter("show")) ?? tabs[0];
    this.#showHead(job, tabs, tab);

    // Late results can replace those of a job that was given up.
    const part = `${tab} ${skipped()} ${job.endedAt}`;
    if (part === this.#part) return;
    this.#part = part;
    const options = { urls: urlsOf(job, fileText), onlyFailures: tab === "failures", isSingle: job.items === 1 };
    // Not awaited: a long search must not hold up the rest of the page.
    void this.#read(job, (texts) => (tab === "rows" ? rowList(texts, fields) : itemList(texts, options)));
  }

  /** @param {Job} job @param {string[]} tabs @param {string} [current] */
  #showHead(job, tabs, current) {
    const rows = job.rows === undefined ? [] : [counted(job.rows, "row")];
    const counts = job.type === "exec" ? [] : [...rows, counted(job.items, "item"), ...badItems(job)];
    update(
      this.#head,
      bar(make("h3", {}, "Results"), quiet(counts.join(", "))),
      bar(
        downloadButton("Download JSON", `jobs/${job.id}/result`, `${job.id}.json`),
        downloadButton("Download CSV", `jobs/${job.id}/result?format=csv&bom=true`, `${job.id}.csv`),
      ),
    );
    const links = tabs.map((tab) => {
      const made = link(changed({ show: tab, skip: "" }), tab.charAt(0).toUpperCase() + tab.slice(1));
      made.ariaCurrent = tab === current ? "page" : null;
      return made;
    });
    update(this.#tabs, ...links);
  }

  /** @param {Job} job @param {(texts: AsyncIterable<?string>) => Promise<HTMLElement[]>} list @returns {Promise<void>} */
  async #read(job, list) {
    this.#reading.abort();
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    if (this.#list.contains(document.activeElement)) this.#list.focus();
    this.#list.replaceChildren();
    setText(this.#status, "Reading…");
    try {
      const parts = await list(this.#followed(itemTexts(job.id, signal), job));
      signal.throwIfAborted();
      this.#list.replaceChildren(...parts);
      setText(this.#status, "");
    } catch (error) {
      if (isAbandoned(error)) return;
      setText(this.#status, `Cannot read the results: ${explain(error)}`);
      if (isOutage(error)) this.#part = "";
    }
  }

  /** Shows how far the reading is, and ends it when the view is gone. @param {AsyncIterable<?string>} texts @param {Job} job */
  async *#followed(texts, job) {
    let read = 0;
    for await (const text of texts) {
      if (!this.node.isConnected) return;
      read += 1;
      if (read % 200 === 0) setText(this.#status, `Reading item ${read} of ${job.items}…`);
      yield text;
    }
  }
}
