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

/** Green is only for a job that had no trouble at all. @param {Job} job @returns {HTMLElement} */
export function stateBadge({ state, trouble }) {
  if (state === "failed") return badge(state, "bad");
  if (trouble) return badge(`${state}, trouble`, "wary");
  return badge(state, { queued: "", running: "busy", done: "good", canceled: "" }[state]);
}

/** @param {Job} job @param {boolean} [withDetails] of its gaps, which are too long for a list @returns {string[]} what went wrong in it */
export function troubles(job, withDetails = false) {
  const wasKilled = job.type === "exec" && job.state === "done" && job.exitCode === undefined && job.trouble;
  return [
    job.error,
    ...(job.gaps ?? []).map(({ kind, count, detail }) => (withDetails ? `Gap ${kind} (${count}): ${detail}` : `gap ${kind}`)),
    job.itemErrors && `${counted(job.itemErrors, "item")} with an error`,
    job.httpErrors && `${counted(job.httpErrors, "item")} with a status of 400 or more`,
    job.exitCode && `exit ${job.exitCode}`,
    job.timedOut ? "timed out" : wasKilled && "ended by a signal",
  ].flatMap((text) => (text ? [text] : []));
}

/** @param {Job} job @returns {HTMLElement} */
export function jobNote(job) {
  const canceling = isOpen(job) && job.cancelRequested ? "being canceled" : "";
  const warnings = job.warnings?.length ? counted(job.warnings.length, "warning") : "";
  return quiet([canceling, job.waitingFor, ...troubles(job), warnings].filter(Boolean).join("; "));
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
