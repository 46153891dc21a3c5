// How a job looks, wherever it is shown.

import { button } from "./actions.js";
import { badge, lines, link, make, quiet } from "./dom.js";
import { post } from "./hub.js";
import { lacks } from "./session.js";

/** @param {number} number @param {string} noun @returns {string} */
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Job} job @returns {boolean} */
export const isOpen = (job) => job.state === "queued" || job.state === "running";

/** @param {string} id @returns {HTMLElement} */
export const jobLink = (id) => link(`#jobs/${id}`, make("code", {}, id));

/** @param {Job} job @returns {HTMLElement} */
export const jobTitle = (job) => lines(job.name && make("b", {}, job.name), jobLink(job.id));

/** @param {Job} job @returns {boolean} */
export const isCanceledOnPurpose = (job) => job.state === "canceled" && !job.expired;

/** A command may end with 0 although it did not reach its host. @param {Job} job @returns {boolean} */
const wasRefusedHost = (job) => job.type === "exec" && Boolean(job.deniedHosts?.length);

/** How a job is shown and counted. @param {Job} job @returns {Outcome | "refused" | "open"} */
export function outcomeOf(job) {
  if (isOpen(job)) return "open";
  if (job.state === "failed") return "failed";
  if (isCanceledOnPurpose(job)) return "canceled";
  if (job.trouble) return "trouble";
  return wasRefusedHost(job) ? "refused" : "done";
}

/** Green is only for a job that had no trouble at all. @param {Job} job @returns {HTMLElement} */
export function stateBadge(job) {
  const outcome = outcomeOf(job);
  if (outcome === "failed") return badge("failed", "bad");
  if (outcome === "canceled") return badge("canceled");
  if (outcome === "refused") return badge("done, host refused", "wary");
  if (job.expired) return badge("expired", "wary");
  if (job.trouble) return badge(`${job.state}, trouble`, "wary");
  if (job.waitingFor) return badge(`${job.state}, waiting`, "wary");
  return badge(job.state, { open: job.state === "running" ? "busy" : "", done: "good", trouble: "" }[outcome]);
}

/** @param {Job} job @returns {string[]} how many of its items went wrong, or were never finished */
export function badItems(job) {
  const { itemErrors, httpErrors } = job;
  const wasStopped = isCanceledOnPurpose(job) || job.cancelRequested;
  return [
    ...(itemErrors ? [`${counted(itemErrors, "item")} ${wasStopped ? "not finished" : "with an error"}`] : []),
    ...(httpErrors ? [`${counted(httpErrors, "item")} with a status of 400 or more`] : []),
  ];
}

/** @param {Job} job @param {boolean} [withDetails] of its gaps, which are too long for a list @returns {string[]} what it lacks, and why */
export function shortfalls(job, withDetails = false) {
  const wasKilled = job.type === "exec" && job.state === "done" && job.exitCode === undefined && job.trouble;
  // A list need not say of a canceled job that it was stopped.
  const gaps = (job.gaps ?? []).filter(({ kind }) => withDetails || kind !== "stopped" || job.state !== "canceled");
  return [
    job.error,
    ...gaps.map(({ kind, count, detail }) => (withDetails ? `Gap ${kind} (${count}): ${detail}` : `gap ${kind}`)),
    ...badItems(job),
    job.exitCode && `exit ${job.exitCode}`,
    job.timedOut ? "timed out" : wasKilled && "ended by a signal",
  ].flatMap((text) => (text ? [text] : []));
}

/** @param {Job} job @returns {HTMLElement} */
export function jobNote(job) {
  const canceling = isOpen(job) && job.cancelRequested ? "being canceled" : "";
  const refused = job.deniedHosts ? `refused ${job.deniedHosts.join(", ")}` : "";
  const warnings = job.warnings?.length ? counted(job.warnings.length, "warning") : "";
  const retried = job.retriedBy ? "tried again" : "";
  return quiet([canceling, job.waitingFor, ...shortfalls(job), refused, warnings, retried].filter(Boolean).join("; "));
}

/** @param {Job} job @returns {HTMLElement} */
export function cancelButton(job) {
  const barred = isOpen(job) ? lacks("jobs:write") : "The job has ended.";
  return button("Cancel", { subject: job.id, barred }, () => post(`jobs/${job.id}/cancel`));
}

/** Opens what the hub has queued. @param {Queued} queued */
export function openQueued({ id, group }) {
  location.hash = group ? `#groups/${group}` : `#jobs/${id}`;
}
