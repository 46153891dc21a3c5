// The fleet: what each device can run, and is running.

import { button } from "../actions.js";
import { parameter, skipped, withQuery } from "../address.js";
import { ago } from "../clock.js";
import { badge, bar, lines, link, make, quiet, setText, update } from "../dom.js";
import { choiceFilter, isFound, textFilter } from "../filters.js";
import { get, post } from "../hub.js";
import { counted, jobLink } from "../job-parts.js";
import { lacks } from "../session.js";
import { PAGE_ROWS, Table, pageOf, pager } from "../table.js";

const HOSTS_SHOWN = 5;

/** @param {Device} device @returns {string[]} */
const statesOf = ({ online, paused }) => [online ? "online" : "silent", ...(paused ? ["paused"] : [])];

/** @param {Device} device @returns {HTMLElement} */
function abilities({ runs, report }) {
  if (!report) return quiet("unknown until it calls");
  const sandbox = runs.includes("exec") ? quiet(report.sandbox ? "has a sandbox" : "has no sandbox") : "";
  return lines(runs.join(", ") || "nothing", sandbox);
}

/** @param {Device} device @returns {string} */
function reach({ allowlist, report }) {
  const more = allowlist && allowlist.length > HOSTS_SHOWN ? ` and ${allowlist.length - HOSTS_SHOWN} more` : "";
  const hosts = allowlist ? allowlist.slice(0, HOSTS_SHOWN).join(", ") + more || "no host" : "any host";
  return report?.restricted ? `${hosts}, within the machine's own limits` : hosts;
}

/** @param {Device} device @returns {Row} */
function row(device) {
  const { name, online, paused, lastSeen, report } = device;
  const [label, route] = paused ? ["Resume", "resume"] : ["Pause", "pause"];
  const toggle = () => post(`devices/${encodeURIComponent(name)}/${route}`);
  const cells = [
    lines(link(withQuery("#jobs", { device: name }), make("b", {}, name)), report ? quiet(`${report.version} on ${report.platform}`) : ""),
    lines(bar(online ? badge("online", "good") : badge("silent", "bad"), paused ? badge("paused", "wary") : ""), quiet(lastSeen ? ago(lastSeen) : "never seen")),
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
  const filters = make("div", { className: "bar fields" }, textFilter("Name or label", "find"), choiceFilter("State", "state", ["online", "silent", "paused"]));
  const count = make("p");
  const table = new Table(["Device", "State", "Labels", "Can run", "Running", "May reach", "Actions"]);
  const paging = make("div");

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {{devices: Device[]}} */
    const { devices } = await get("devices", signal);
    const state = parameter("state");
    const wanted = devices.filter((device) => isFound([device.name, ...device.labels]) && (!state || statesOf(device).includes(state)));
    const shown = pageOf(wanted);
    setText(count, `${devices.filter((device) => device.online).length} of ${counted(devices.length, "device")} online`);
    table.show(shown.map(row), devices.length ? "No device matches." : "There are no devices yet. On the hub, run si-agent device add NAME.");
    update(paging, pager(shown.length, wanted.length > skipped() + PAGE_ROWS));
  }
  return { title: "Devices", controls: [filters], content: [count, table.node, paging], refresh };
}
