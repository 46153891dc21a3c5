// One job: how it stands, what can be done with it, its results and its file.

import { button, notify } from "../actions.js";
import { withQuery } from "../address.js";
import { duration, moment } from "../clock.js";
import { bar, lines, link, make, quiet, update } from "../dom.js";
import { blob, get, queueOnce } from "../hub.js";
import { cancelButton, isOpen, jobLink, openQueued, stateBadge, troubles } from "../job-parts.js";
import { downloadButton } from "../results/download.js";
import { textBlock } from "../results/item.js";
import { ResultsPanel } from "../results/panel.js";
import { cannotQueue } from "../session.js";

/** @param {Job} job @returns {HTMLElement} */
function facts(job) {
  const { startedAt, endedAt, device } = job;
  /** @type {[string, Content | undefined | false][]} */
  const all = [
    ["Name", job.name && link(withQuery("#jobs", { name: job.name }), job.name)],
    ["Type", job.type],
    ["Device", device ? link(withQuery("#devices", { find: device }), device) : "any"],
    ["Labels", job.labels?.join(", ")],
    ["Group", job.group && link(`#groups/${job.group}`, job.group)],
    ["Retry of", job.retryOf && jobLink(job.retryOf)],
    ["Submitted by", job.submittedBy],
    ["Submitted", moment(job.createdAt)],
    ["Expires", job.state === "queued" && job.expiresAt && moment(job.expiresAt)],
    ["Started", startedAt && moment(startedAt)],
    ["Ended", endedAt && moment(endedAt)],
    ["Took", startedAt && endedAt && duration(Date.parse(endedAt) - Date.parse(startedAt))],
    ["Attempts", String(job.attempts)],
  ];
  const fact = (/** @type {string} */ name, /** @type {Content} */ value) => make("div", {}, make("dt", {}, name), make("dd", {}, value));
  return make("dl", {}, ...all.flatMap(([name, value]) => (value ? [fact(name, value)] : [])));
}

/** @param {Job} job @returns {Content[]} */
function progress(job) {
  if (job.state !== "running") return [];
  if (job.type === "exec") return [make("progress", { ariaLabel: "Progress" })];
  const done = job.itemsDone ?? 0;
  const soFar = job.type === "crawl" ? " known so far" : "";
  return [make("progress", { ariaLabel: "Progress", max: Math.max(1, job.items), value: done }), quiet(`${done} of ${job.items}${soFar}`)];
}

/** @param {Job} job @returns {HTMLElement} */
function remarks(job) {
  /** @param {string} className @param {string} text */
  const paragraph = (className, text) => make("p", { className }, text);
  return lines(
    isOpen(job) && job.cancelRequested ? paragraph("remark", "It is being canceled.") : "",
    job.waitingFor && paragraph("remark", `It waits: ${job.waitingFor}`),
    ...troubles(job, true).map((text) => paragraph("problem", text)),
    ...(job.warnings ?? []).map((text) => paragraph("remark", `Warning: ${text}`)),
  );
}

/** @param {string} path @returns {Promise<void>} */
async function queueAgain(path) {
  const queued = await queueOnce(path);
  const warnings = queued.warnings?.join("; ") ?? "";
  if (!queued.id) return notify(`Nothing was queued. ${warnings || "Nothing needs another try."}`);
  // A change of address clears the notice.
  addEventListener("hashchange", () => notify(warnings), { once: true });
  openQueued(queued);
}

/** @param {Job} job @returns {HTMLElement[]} */
function actions(job) {
  const barred = isOpen(job) ? "The job has not ended yet." : cannotQueue(job.type);
  const wentWell = job.state === "done" && !job.trouble ? "Nothing went wrong." : "";
  return [
    cancelButton(job),
    button("Retry what failed", { barred: barred || wentWell }, () => queueAgain(`jobs/${job.id}/retry`)),
    button("Run again", { barred }, () => queueAgain(`jobs/${job.id}/retry?all=true`)),
  ];
}

/** @param {string} typedId @returns {View} */
export function jobView(typedId) {
  const buttons = bar();
  const state = bar();
  const summary = make("div");
  const fileSection = make("details", { className: "card padded" }, make("summary", {}, "Job file"));
  const results = new ResultsPanel();
  /** Empty for a user who may not see it. @type {?string} */
  let fileText = null;

  /** @param {Job} job @param {AbortSignal} signal @returns {Promise<string>} */
  async function loadFile(job, signal) {
    const path = `jobs/${job.id}/input`;
    const barred = cannotQueue(job.type);
    const text = barred ? "" : await (await blob(path, signal)).text();
    fileSection.append(barred ? make("p", { className: "quiet" }, barred) : textBlock(text));
    if (!barred) fileSection.append(bar(downloadButton("Download the file", path, `${job.id}.job.json`)));
    return text;
  }

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {Job} */
    const job = await get(`jobs/${typedId}`, signal);
    fileText ??= await loadFile(job, signal);
    update(buttons, ...actions(job));
    update(state, stateBadge(job), make("code", {}, job.id), ...progress(job));
    update(summary, facts(job), remarks(job));
    await results.refresh(job, fileText, signal);
  }
  const head = make("section", { className: "card padded" }, make("div", { className: "spread" }, state, buttons), summary);
  return { title: `Job ${typedId}`, content: [head, results.node, fileSection], refresh };
}
