// One job: how it stands, what can be done with it, its results and its file.

import { button, notify } from "../actions.js";
import { withQuery } from "../address.js";
import { duration, moment } from "../clock.js";
import { bar, lines, link, make, quiet, update } from "../dom.js";
import { Refusal, blob, get, isOutage, post, queueOnce } from "../hub.js";
import { cancelButton, isCanceledOnPurpose, isOpen, jobLink, openQueued, shortfalls, stateBadge } from "../job-parts.js";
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
    ["Tried again as", job.retriedBy && lines(...job.retriedBy.map(jobLink))],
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
  const toRequests = link(withQuery("#requests", { find: job.device ?? "" }), "See the network requests");
  return lines(
    isOpen(job) && job.cancelRequested ? paragraph("remark", "It is being canceled.") : "",
    job.waitingFor && paragraph("remark", `It waits: ${job.waitingFor}`),
    ...shortfalls(job, true).map((text) => paragraph(isCanceledOnPurpose(job) ? "remark neutral" : "problem", text)),
    job.deniedHosts && make("p", { className: "remark" }, `It was refused ${job.deniedHosts.join(", ")}. `, toRequests),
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

/** Only the hub can tell, since that depends on each item and on the job's file. @param {Job} job @param {AbortSignal} signal */
async function canRetry(job, signal) {
  if (!job.trouble || job.type === "exec" || cannotQueue(job.type)) return false;
  try {
    return Boolean((await post(`jobs/${job.id}/retry?check=true`, { signal })).canRetry);
  } catch (error) {
    if (error instanceof Refusal && !isOutage(error)) return false;
    throw error;
  }
}

/** The button that may be missing comes first, so that it moves no other. @param {Job} job @param {boolean} offersRetry */
function actions(job, offersRetry) {
  const barred = isOpen(job) ? "The job has not ended yet." : cannotQueue(job.type);
  const retryLabel = isCanceledOnPurpose(job) ? "Retry what is missing" : "Retry what failed";
  return [
    offersRetry ? button(retryLabel, {}, () => queueAgain(`jobs/${job.id}/retry`)) : "",
    cancelButton(job),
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
  /** A late result can change the answer. */
  let retry = { askedOf: "", isOffered: false };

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
    const ending = isOpen(job) ? "" : `${job.state} ${job.hasResults}`;
    if (ending !== retry.askedOf) retry = { askedOf: ending, isOffered: await canRetry(job, signal) };
    update(buttons, ...actions(job, retry.isOffered));
    update(state, stateBadge(job), make("code", {}, job.id), ...progress(job));
    update(summary, facts(job), remarks(job));
    await results.refresh(job, fileText, signal);
  }
  const head = make("section", { className: "card padded" }, make("div", { className: "spread" }, state, buttons), summary);
  return { title: `Job ${typedId}`, content: [head, results.node, fileSection], refresh };
}
