// Who did what, newest first.

import { parameter, withQuery } from "../address.js";
import { moment } from "../clock.js";
import { lines, make, quiet, update } from "../dom.js";
import { get } from "../hub.js";
import { jobLink } from "../job-parts.js";
import { PAGE_ROWS, Table, pagerByAge } from "../table.js";

/** @param {AuditEntry} entry @param {number} at @returns {Row} */
function row({ at: time, who, address, action, subject, detail }, at) {
  const isOfJob = action.startsWith("job.") && /^[0-9a-f]+$/.test(subject);
  const cells = [moment(time), lines(who, address && quiet(address)), action, isOfJob ? jobLink(subject) : subject, quiet(detail ?? "")];
  return { key: String(at), cells };
}

/** @returns {View} */
export function auditView() {
  const table = new Table(["When", "Who", "Action", "Subject", "Detail"]);
  const paging = make("div");

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {{entries: AuditEntry[], next?: string}} */
    const { entries, next } = await get(withQuery("audit", { order: "newest", limit: String(PAGE_ROWS), after: parameter("after") }), signal);
    table.show(entries.map(row), "Nothing has been logged.");
    update(paging, pagerByAge(next));
  }
  return { title: "Audit log", content: [table.node, paging], refresh };
}
