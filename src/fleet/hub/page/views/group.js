// One job on many devices, with their exit codes and outputs side by side.

import { button } from "../actions.js";
import { parameter, skipped, withQuery } from "../address.js";
import { ago } from "../clock.js";
import { inNaturalOrder, lines, make, quiet, update } from "../dom.js";
import { switchFilter } from "../filters.js";
import { blob, get, post } from "../hub.js";
import { counted, isOpen, jobLink, jobNote, outcomeOf, stateBadge } from "../job-parts.js";
import { textBlock } from "../results/item.js";
import { cannotQueue, lacks } from "../session.js";
import { PAGE_ROWS, Table, pageOf, pager } from "../table.js";

const OUTPUT_CHARACTERS = 2000;
const OUTPUTS_PER_REFRESH = 10;
/** @type {[ReturnType<typeof outcomeOf>, string][]} */
const TALLIED = [
  ["done", "went well"],
  ["refused", "had a host refused"],
  ["trouble", "had trouble"],
  ["failed", "failed"],
  ["canceled", "canceled"],
  ["open", "still open"],
];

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
  return all.sort((a, b) => inNaturalOrder(a.device ?? "", b.device ?? ""));
}

/** @param {string} group @returns {Promise<void>} */
async function cancelAll(group) {
  for (const job of (await jobsOf(group)).filter(isOpen)) {
    // One that has ended meanwhile must not keep the rest running.
    await post(`jobs/${job.id}/cancel`).catch((error) => (error.status === 409 ? null : Promise.reject(error)));
  }
}

/** @param {Job} job @param {AbortSignal} signal @returns {Promise<HTMLElement>} */
async function outputOf(job, signal) {
  const { stdout, stderr, excerpt } = await get(`jobs/${job.id}/result?excerpt=${OUTPUT_CHARACTERS}`, signal);
  const rest = excerpt ? quiet("The job's own page has the rest.") : "";
  return lines(stdout && make("pre", {}, stdout), stderr && make("pre", { className: "stderr" }, stderr), rest);
}

/** What was run, and by whom. @param {Job} job any of the group @param {AbortSignal} signal @returns {Promise<Content[]>} */
async function introduction(job, signal) {
  const by = job.submittedBy ? ` by ${job.submittedBy}` : "";
  const line = make("p", {}, job.name ? make("b", {}, `${job.name}: `) : "", `${job.type}, submitted${by} `, ago(job.createdAt));
  if (job.type !== "exec") return [line];
  const barred = cannotQueue(job.type);
  if (barred) return [line, make("p", { className: "quiet" }, `The command is not shown. ${barred}`)];
  const file = await (await blob(`jobs/${job.id}/input`, signal)).text();
  return [line, textBlock(JSON.parse(file).input.command)];
}

/** @param {Job[]} jobs @returns {string} */
function tally(jobs) {
  const outcomes = jobs.map(outcomeOf);
  const parts = TALLIED.flatMap(([outcome, words]) => {
    const count = outcomes.filter((found) => found === outcome).length;
    return count ? [`${count} ${words}`] : [];
  });
  return `${counted(jobs.length, "device")}: ${parts.join(", ")}`;
}

/** @param {Job} job @returns {boolean} */
const needsAttention = (job) => (isOpen(job) ? Boolean(job.trouble || job.waitingFor) : !["done", "canceled"].includes(outcomeOf(job)));

/** @param {string} group @returns {View} */
export function groupView(group) {
  const about = make("section", { className: "card padded about" });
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
    if (!jobs[0]) throw new Error("No group has this id.");
    if (!about.hasChildNodes()) about.replaceChildren(...(await introduction(jobs[0], signal)));
    const wanted = jobs.filter((job) => needsAttention(job) || parameter("trouble") !== "true");
    const shown = pageOf(wanted);
    for (const job of shown.filter(lacksOutput).slice(0, OUTPUTS_PER_REFRESH)) {
      outputs.set(job.id, await outputOf(job, signal));
    }
    const barred = jobs.some(isOpen) ? lacks("jobs:write") : "Every job has ended.";
    update(head, make("p", {}, tally(jobs)), button("Cancel all", { barred }, () => cancelAll(group)));
    table.show(shown.map(row), "No job matches.");
    update(paging, pager(shown.length, wanted.length > skipped() + PAGE_ROWS));
  }
  return { title: `Group ${group}`, controls: [switchFilter("Only trouble", "trouble")], content: [about, head, table.node, paging], refresh };
}
