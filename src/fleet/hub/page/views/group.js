// One job on many devices, with their exit codes and outputs side by side.

import { button } from "../actions.js";
import { parameter, skipped, withQuery } from "../address.js";
import { lines, make, quiet, update } from "../dom.js";
import { switchFilter } from "../filters.js";
import { get, post } from "../hub.js";
import { counted, isOpen, jobLink, jobNote, stateBadge } from "../job-parts.js";
import { lacks } from "../session.js";
import { PAGE_ROWS, Table, pageOf, pager } from "../table.js";

const OUTPUT_CHARACTERS = 2000;
const OUTPUTS_PER_REFRESH = 10;

/** @param {string} group @param {AbortSignal} [signal] @returns {Promise<Job[]>} */
async function jobsOf(group, signal) {
  const all = [];
  let after = "";
  do {
    /** @type {JobPage} */
    const page = await get(withQuery("jobs", { group, after }), signal);
    all.push(...page.jobs);
    after = page.next ?? "";
  } while (after);
  return all.sort((a, b) => (a.device ?? "").localeCompare(b.device ?? ""));
}

/** @param {string} group @returns {Promise<void>} */
async function cancelAll(group) {
  for (const job of (await jobsOf(group)).filter(isOpen)) {
    // One that has ended meanwhile must not keep the rest running.
    await post(`jobs/${job.id}/cancel`).catch((error) => (error.status === 409 ? null : Promise.reject(error)));
  }
}

/** @param {string} text @param {string} className @returns {Content} */
function excerpt(text, className) {
  const rest = text.length > OUTPUT_CHARACTERS ? "\n… the job's own page has the rest" : "";
  return text && make("pre", { className }, text.slice(0, OUTPUT_CHARACTERS) + rest);
}

/** @param {Job[]} jobs @returns {string} */
function tally(jobs) {
  const open = jobs.filter(isOpen);
  const ended = jobs.filter((job) => !isOpen(job));
  const well = ended.filter((job) => job.state === "done" && !job.trouble);
  return `${counted(jobs.length, "device")}: ${well.length} went well, ${ended.length - well.length} did not, ${open.length} still open`;
}

/** @param {string} group @returns {View} */
export function groupView(group) {
  const head = make("div", { className: "spread" });
  const table = new Table(["Device", "State", "Exit code", "Output"]);
  const paging = make("div");
  /** By job. A result never changes. @type {Map<string, HTMLElement>} */
  const outputs = new Map();
  const lacksOutput = (/** @type {Job} */ job) => job.type === "exec" && job.hasResults && !outputs.has(job.id);

  /** @param {Job} job @returns {Row} */
  function row(job) {
    const output = lacksOutput(job) ? quiet("Loading…") : outputs.get(job.id)?.cloneNode(true);
    const device = lines(make("b", {}, job.device ?? ""), jobLink(job.id));
    return { key: job.id, cells: [device, stateBadge(job), String(job.exitCode ?? ""), lines(output, jobNote(job))] };
  }

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const jobs = await jobsOf(group, signal);
    if (!jobs.length) throw new Error("No group has this id.");
    const wanted = jobs.filter((job) => job.trouble || parameter("trouble") !== "true");
    const shown = pageOf(wanted);
    for (const job of shown.filter(lacksOutput).slice(0, OUTPUTS_PER_REFRESH)) {
      const { stdout, stderr } = await get(`jobs/${job.id}/result`, signal);
      outputs.set(job.id, lines(excerpt(stdout, ""), excerpt(stderr, "stderr")));
    }
    const barred = jobs.some(isOpen) ? lacks("jobs:write") : "Every job has ended.";
    update(head, make("p", {}, tally(jobs)), button("Cancel all", { barred }, () => cancelAll(group)));
    table.show(shown.map(row), "No job matches.");
    update(paging, pager(shown.length, wanted.length > skipped() + PAGE_ROWS));
  }
  return { title: `Group ${group}`, controls: [switchFilter("Only trouble", "trouble")], content: [head, table.node, paging], refresh };
}
