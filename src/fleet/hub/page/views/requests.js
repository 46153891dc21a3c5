// The hosts that jobs were refused, pending ones first.

import { button } from "../actions.js";
import { parameter, skipped } from "../address.js";
import { ago } from "../clock.js";
import { badge, inNaturalOrder, lines, make, quiet, update } from "../dom.js";
import { choiceFilter, isFound, textFilter } from "../filters.js";
import { get, post } from "../hub.js";
import { counted, jobLink } from "../job-parts.js";
import { lacks } from "../session.js";
import { PAGE_ROWS, Table, pageOf, pager } from "../table.js";

const TONES = { pending: "wary", approved: "good", denied: "bad" };

/** @param {number[]} ports @returns {string} */
const portsText = (ports) => `${ports.length === 1 ? "port" : "ports"} ${ports.join(", ")}`;

/** @param {NetworkRequest} a @param {NetworkRequest} b @returns {number} */
function byUrgency(a, b) {
  const pendingFirst = Number(b.state === "pending") - Number(a.state === "pending");
  return pendingFirst || (b.lastAskedAt ?? "").localeCompare(a.lastAskedAt ?? "") || inNaturalOrder(a.device, b.device);
}

/**
 * Every row has the same buttons in the same places, whatever has been decided.
 * @param {NetworkRequest} request
 * @returns {HTMLElement}
 */
function decisions({ id, host, ports, device, state, note, allowedPorts = [], allowsEveryPort }) {
  /** @param {string} label @param {string | false} needless @param {() => Promise<unknown>} action */
  const decide = (label, needless, action) => button(label, { subject: `${host} for ${device}`, barred: lacks("agents:write") || needless || "" }, action);
  const approveAsked = async () => {
    for (const port of ports) await post(`network-requests/${id}/approve?port=${port}`);
  };
  const hasAsked = allowedPorts.length === ports.length && "It is approved. To narrow that, deny it first.";
  // With several ports, the machine may refuse only some.
  const needsOwner = ports.length < 2 && (note ?? false);
  return make(
    "div",
    { className: "choices" },
    ports.length ? decide(`Approve ${portsText(ports)}`, needsOwner || hasAsked, approveAsked) : "",
    decide("Approve every port", needsOwner || (Boolean(allowsEveryPort) && "Every port is approved."), () => post(`network-requests/${id}/approve`)),
    decide("Deny", state === "denied" && "It is denied.", () => post(`network-requests/${id}/deny`)),
  );
}

/** @param {NetworkRequest} request @returns {Row} */
function row(request) {
  const { host, state, decidedBy, decidedAt, lastAskedAt, lastJob, allowedPorts } = request;
  const extent = request.allowsEveryPort ? "every port" : allowedPorts && portsText(allowedPorts);
  // Three lines in every state, so that a decision moves no row.
  const decided = decidedBy && decidedAt ? quiet(`by ${decidedBy}, `, ago(decidedAt)) : "\u00a0";
  const cells = [
    lines(make("b", {}, host), request.ports.length ? portsText(request.ports) : "", request.note && quiet(request.note)),
    request.device,
    lines(lastAskedAt ? ago(lastAskedAt) : "", lastJob ? jobLink(lastJob) : "", quiet(counted(request.count, "refusal"))),
    lines(badge(state, TONES[state]), extent ?? "\u00a0", decided),
    decisions(request),
  ];
  return { key: request.id, cells };
}

/** @returns {View} */
export function requestsView() {
  const filters = make("div", { className: "bar fields" }, textFilter("Host or device", "find"), choiceFilter("State", "state", Object.keys(TONES)));
  const table = new Table(["Host", "Device", "Last asked", "State", "Actions"]);
  const paging = make("div");

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {{requests: NetworkRequest[]}} */
    const { requests } = await get("network-requests", signal);
    const state = parameter("state");
    const wanted = requests.filter((request) => isFound([request.host, request.device]) && (!state || request.state === state));
    const shown = pageOf(wanted.sort(byUrgency));
    table.show(shown.map(row), requests.length ? "No request matches." : "No job has been refused a host.");
    update(paging, pager(shown.length, wanted.length > skipped() + PAGE_ROWS));
  }
  return { title: "Network requests", controls: [filters], content: [table.node, paging], refresh };
}
