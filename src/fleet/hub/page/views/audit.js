// Who did what, newest first.

import { parameter, withQuery } from "../address.js";
import { moment } from "../clock.js";
import { lines, make, quiet, update } from "../dom.js";
import { textFilter } from "../filters.js";
import { get, search } from "../hub.js";
import { jobLink } from "../job-parts.js";
import { PAGE_ROWS, Table, pagerByAge } from "../table.js";

/** @param {AuditEntry} entry @returns {Content[]} */
function cellsOf({ at, who, address, action, subject, detail }) {
  const isOfJob = action.startsWith("job.") && /^[0-9a-f]+$/.test(subject);
  return [moment(at), lines(who, address && quiet(address)), action, isOfJob ? jobLink(subject) : subject, quiet(detail ?? "")];
}

/** An entry has no id. Its row is known by its content, and by how many older ones are alike. @param {AuditEntry[]} entries @returns {Row[]} */
function rowsOf(entries) {
  const texts = entries.map((entry) => JSON.stringify(entry));
  return entries.map((entry, at) => {
    const alike = texts.slice(at).filter((text) => text === texts[at]);
    return { key: `${alike.length} ${texts[at]}`, cells: cellsOf(entry) };
  });
}

/** @returns {View} */
export function auditView() {
  const table = new Table(["When", "Who", "Action", "Subject", "Detail"], { isLog: true });
  const filters = make("div", { className: "bar fields" }, textFilter("Who, action or subject", "find"));
  const paging = make("div");

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const query = { find: parameter("find"), after: parameter("after"), order: "newest", limit: String(PAGE_ROWS) };
    /** @type {{entries: AuditEntry[], next?: string}} */
    const { entries, next } = await (query.find ? search : get)(withQuery("audit", query), signal);
    table.show(rowsOf(entries), query.find ? "No entry matches." : "Nothing has been logged.");
    update(paging, pagerByAge(next));
  }
  return { title: "Audit log", controls: [filters], content: [table.node, paging], refresh };
}
