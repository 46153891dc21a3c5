// The list of jobs, newest first.

import { parameter, withQuery } from "../address.js";
import { ago } from "../clock.js";
import { labelled, lines, make, quiet, update } from "../dom.js";
import { choiceFilter, exactFilters, switchFilter, textFilter } from "../filters.js";
import { get } from "../hub.js";
import { cancelButton, counted, isOpen, jobNote, jobTitle, stateBadge } from "../job-parts.js";
import { lacks } from "../session.js";
import { PAGE_ROWS, Table, pagerByAge } from "../table.js";

const FILTERS = ["state", "type", "find", "device", "name", "trouble", "endedWithin"];

/** @param {Job} job @returns {Row} */
function row(job) {
  const count = job.state === "running" ? `${job.itemsDone ?? 0} of ${job.items}` : String(job.items);
  const items = lines(count, job.rows === undefined ? "" : quiet(counted(job.rows, "row")));
  const cancel = isOpen(job) ? cancelButton(job) : "";
  const cells = [jobTitle(job), job.type, stateBadge(job), items, job.device ?? quiet("any"), ago(job.createdAt), jobNote(job), cancel];
  return { key: job.id, cells };
}

/** @returns {HTMLElement} */
function opener() {
  const input = make("input", { autocomplete: "off", spellcheck: false, required: true, pattern: "\\s*[0-9a-fA-F]+\\s*" });
  input.title = "A job's id, or the start of one";
  const form = make("form", { className: "apart" }, labelled("Open by id", input));
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#jobs/${input.value.trim()}`;
  };
  return form;
}

/** @returns {View} */
export function jobsView() {
  const table = new Table(["Job", "Type", "State", "Items", "Device", "Submitted", "Note", "Actions"]);
  const paging = make("div");
  const filters = make(
    "div",
    { className: "bar fields" },
    choiceFilter("State", "state", ["queued", "running", "done", "failed", "canceled"]),
    choiceFilter("Type", "type", ["crawl", "http.batch", "browser.batch", "exec"]),
    textFilter("Name or device", "find"),
    switchFilter("Only trouble", "trouble"),
    opener(),
  );
  const exact = exactFilters({ device: "Device", name: "Name", endedWithin: "Ended within" });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const asked = Object.fromEntries([...FILTERS, "after"].map((name) => [name, parameter(name)]));
    // Whoever canceled a job knows that it is unfinished.
    const withoutCanceled = asked.trouble ?? "";
    /** @type {JobPage} */
    const { jobs, next } = await get(withQuery("jobs", { ...asked, withoutCanceled, order: "newest", limit: String(PAGE_ROWS) }), signal);
    const hint = lacks("jobs:write") ? "" : " Queue one under New job, or with si-agent submit.";
    const isFiltered = Object.values(asked).some(Boolean);
    table.show(jobs.map(row), isFiltered ? "No job matches." : `There are no jobs yet.${hint}`);
    update(paging, pagerByAge(next));
  }
  return { title: "Jobs", controls: [filters, exact], content: [table.node, paging], refresh };
}
