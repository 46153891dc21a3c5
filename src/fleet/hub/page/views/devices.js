// The fleet: what each device can run, and is running.

import { button } from "../actions.js";
import { parameter, skipped, withQuery } from "../address.js";
import { ago } from "../clock.js";
import { badge, bar, inNaturalOrder, lines, link, make, quiet, setText, update } from "../dom.js";
import { choiceFilter, isFound, textFilter } from "../filters.js";
import { get, post } from "../hub.js";
import { counted, jobLink } from "../job-parts.js";
import { lacks } from "../session.js";
import { PAGE_ROWS, Table, pageOf, pager } from "../table.js";

const HOSTS_SHOWN = 5;

/** @param {Device} device @returns {string[]} */
const statesOf = ({ online, paused }) => [online ? "online" : "offline", ...(paused ? ["paused"] : [])];

/** @param {Device} device @returns {HTMLElement} */
function abilities({ runs, report }) {
  if (!report) return quiet("unknown until it calls");
  const sandbox = runs.includes("exec") ? quiet(report.sandbox ? "has a sandbox" : "has no sandbox") : "";
  return lines(runs.join(", ") || "nothing", sandbox);
}

/** The lists that were opened, which a refresh must not close. @type {Set<string>} */
const opened = new Set();

/** @param {string} key @param {string[]} hosts @returns {HTMLElement} */
function hostList(key, hosts) {
  const rest = hosts.slice(HOSTS_SHOWN);
  const more = make("details", { open: opened.has(key) }, make("summary", {}, `and ${rest.length} more`), rest.join(", "));
  more.ontoggle = () => (more.open ? opened.add(key) : opened.delete(key));
  return lines(hosts.slice(0, HOSTS_SHOWN).join(", ") || "no host", rest.length ? more : "");
}

/** @param {Device} device @returns {HTMLElement} */
function reach({ name, allowlist, report }) {
  const ofHub = allowlist ? hostList(`hub ${name}`, allowlist) : "any host";
  if (report?.allowlist) return lines(ofHub, "within the machine's own list:", hostList(`machine ${name}`, report.allowlist));
  return lines(ofHub, report?.restricted ? "within any limits of the machine's own" : "");
}

/** @param {Device} device @returns {Row} */
function row(device) {
  const { name, online, paused, lastSeen, report } = device;
  const [label, route] = paused ? ["Resume", "resume"] : ["Pause", "pause"];
  const toggle = () => post(`devices/${encodeURIComponent(name)}/${route}`);
  const cells = [
    lines(link(withQuery("#jobs", { device: name }), make("b", {}, name)), report ? quiet(`${report.version} on ${report.platform}`) : ""),
    lines(bar(online ? badge("online", "good") : badge("offline", "bad"), paused ? badge("paused", "wary") : ""), quiet(lastSeen ? ago(lastSeen) : "never seen")),
    device.labels.join(", "),
    abilities(device),
    lines(...device.running.map(jobLink)),
    quiet(reach(device)),
    button(label, { subject: name, barred: lacks("agents:write") }, toggle),
  ];
  return { key: name, cells };
}

/** @returns {View} */
export function devicesView() {
  const filters = make("div", { className: "bar fields" }, textFilter("Name or label", "find"), choiceFilter("State", "state", ["online", "offline", "paused"]));
  const count = make("p");
  const table = new Table(["Device", "State", "Labels", "Can run", "Running", "May reach", "Actions"]);
  const paging = make("div");

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {{devices: Device[]}} */
    const { devices } = await get("devices", signal);
    const state = parameter("state");
    const wanted = devices.filter((device) => isFound([device.name, ...device.labels]) && (!state || statesOf(device).includes(state)));
    const shown = pageOf(wanted.sort((a, b) => inNaturalOrder(a.name, b.name)));
    setText(count, `${devices.filter((device) => device.online).length} of ${counted(devices.length, "device")} online`);
    table.show(shown.map(row), devices.length ? "No device matches." : "There are no devices yet. On the hub, run si-agent device add NAME.");
    update(paging, pager(shown.length, wanted.length > skipped() + PAGE_ROWS));
  }
  return { title: "Devices", controls: [filters], content: [count, table.node, paging], refresh };
}
