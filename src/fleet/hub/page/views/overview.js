// Whether all is well, at a glance.

import { withQuery } from "../address.js";
import { ago, duration, now } from "../clock.js";
import { bar, lines, link, make, quiet, update } from "../dom.js";
import { get } from "../hub.js";
import { counted } from "../job-parts.js";

const LONG_WAIT_MS = 10 * 60_000;
const SILENT_SHOWN = 10;
/** From the bottom of a column to its top. @type {[Outcome, string][]} */
const OUTCOMES = [
  ["failed", "failed"],
  ["trouble", "with other trouble"],
  ["canceled", "canceled"],
  ["done", "done"],
];

/** @param {Hour[]} hours @param {Outcome} outcome @returns {number} */
const total = (hours, outcome) => hours.reduce((sum, hour) => sum + hour[outcome], 0);

/** @param {Hour} hour @returns {number} */
const jobsOf = (hour) => OUTCOMES.reduce((sum, [outcome]) => sum + hour[outcome], 0);

/** @param {Hour} hour @returns {string} */
const startOf = (hour) => new Date(hour.from).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

/** @param {string} href @param {string} figure @param {string} label @returns {HTMLElement} */
const tile = (href, figure, label) => make("a", { href, className: "card tile" }, make("b", {}, figure), " ", quiet(label));

/** @param {Hour} hour @param {number} most @returns {HTMLElement} */
function column(hour, most) {
  const present = OUTCOMES.filter(([outcome]) => hour[outcome]);
  const parts = present.map(([outcome]) => {
    const part = make("div", { className: outcome });
    part.style.height = `${(100 * hour[outcome]) / most}%`;
    return part;
  });
  const counts = present.map(([outcome, words]) => `${hour[outcome]} ${words}`).join(", ") || "no jobs";
  return make("div", { title: `From ${startOf(hour)}: ${counts}` }, ...parts);
}

/** @param {Hour[]} hours @returns {HTMLElement[]} */
function chart(hours) {
  const most = Math.max(1, ...hours.map(jobsOf));
  const keys = OUTCOMES.map(([outcome, words]) => make("span", {}, make("i", { className: outcome }), `${total(hours, outcome)} ${words}`));
  const columns = hours.map((hour) => column(hour, most));
  return [
    make("h3", {}, "Jobs that ended in the last 24 hours"),
    quiet(`${most} in an hour`),
    make("div", { className: "chart", role: "img", ariaLabel: "Jobs by outcome for each hour; the totals follow" }, ...columns),
    make("div", { className: "axis quiet" }, ...hours.filter((_, at) => at % 6 === 0).map((hour) => make("span", {}, startOf(hour)))),
    bar(...keys.reverse()),
  ];
}

/** @param {Job} [oldest] @returns {HTMLElement[]} */
function longWait(oldest) {
  const waitedMs = oldest ? now() - Date.parse(oldest.createdAt) : 0;
  if (!oldest || (waitedMs < LONG_WAIT_MS && !oldest.waitingFor)) return [];
  const since = waitedMs < 120_000 ? "is waiting" : `has waited for ${duration(waitedMs)}`;
  return [link(`#jobs/${oldest.id}`, `The oldest queued job ${since}${oldest.waitingFor ? `: ${oldest.waitingFor}` : ""}`)];
}

/** @param {Device[]} silent @returns {HTMLElement[]} */
function silentDevices(silent) {
  if (!silent.length) return [];
  const line = (/** @type {Device} */ { name, lastSeen }) =>
    make("span", {}, link(withQuery("#devices", { find: name }), name), " ", quiet(...(lastSeen ? ["last seen ", ago(lastSeen)] : ["never seen"])));
  const rest = silent.length > SILENT_SHOWN ? link("#devices?state=silent", `${silent.length - SILENT_SHOWN} more`) : "";
  return [make("h3", {}, "Silent devices"), lines(...silent.slice(0, SILENT_SHOWN).map(line), rest)];
}

/** @returns {View} */
export function overviewView() {
  const verdict = make("section");
  const tiles = make("div", { className: "tiles" });
  const day = make("section", { className: "card padded" });
  const silence = make("section", { className: "card padded" });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {[{queued: number, running: number, hours: Hour[]}, {devices: Device[]}, {requests: NetworkRequest[]}, JobPage]} */
    const [{ queued, running, hours }, { devices }, { requests }, { jobs }] = await Promise.all([
      get("overview", signal),
      get("devices", signal),
      get("network-requests", signal),
      get("jobs?state=queued&limit=1", signal),
    ]);
    const silent = devices.filter((device) => !device.online);
    const pending = requests.filter((request) => request.state === "pending").length;
    const troubled = total(hours, "failed") + total(hours, "trouble");
    const concerns = [
      ...(devices.length ? [] : [link("#devices", "There are no devices yet")]),
      ...(troubled ? [link("#jobs?trouble=true", `${counted(troubled, "job")} had trouble in the last 24 hours`)] : []),
      ...(silent.length ? [link("#devices?state=silent", `${counted(silent.length, "silent device")}`)] : []),
      ...(pending ? [link("#requests", `${counted(pending, "network request")} to decide`)] : []),
      ...longWait(jobs[0]),
    ];
    verdict.className = `card padded verdict ${concerns.length ? "wary" : "good"}`;
    update(verdict, make("h3", {}, concerns.length ? "This needs a look" : "All is well"), lines(...concerns));
    update(
      tiles,
      tile("#jobs?state=queued", String(queued), "queued"),
      tile("#jobs?state=running", String(running), "running"),
      tile("#devices", `${devices.length - silent.length} of ${devices.length}`, "devices online"),
      tile("#requests", String(pending), "requests pending"),
    );
    update(day, ...chart(hours));
    update(silence, ...silentDevices(silent));
  }
  return { title: "Overview", content: [verdict, tiles, day, silence], refresh };
}
