// Whether all is well, at a glance.

import { withQuery } from "../address.js";
import { ago, duration, now } from "../clock.js";
import { bar, inNaturalOrder, lines, link, make, quiet, update } from "../dom.js";
import { get } from "../hub.js";
import { counted } from "../job-parts.js";

const LONG_WAIT_MS = 10 * 60_000;
const OFFLINE_SHOWN = 10;
const STUCK_SHOWN = 3;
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
    make("div", { className: "axis quiet" }, ...hours.slice(0, -1).filter((_, at) => at % 6 === 0).map((hour) => make("span", {}, startOf(hour)))),
    bar(...keys.reverse()),
  ];
}

/** @param {Job[]} stuck those that no device takes @param {Job} [oldest] of all that are queued @returns {HTMLElement[]} */
function waitingJobs(stuck, oldest) {
  const links = stuck.slice(0, STUCK_SHOWN).map((job) => link(`#jobs/${job.id}`, `Job ${job.name ?? job.id} waits: ${job.waitingFor}`));
  if (stuck.length > STUCK_SHOWN) links.push(link("#jobs?state=queued", "More jobs wait"));
  const waitedMs = oldest && !oldest.waitingFor ? now() - Date.parse(oldest.createdAt) : 0;
  if (waitedMs >= LONG_WAIT_MS) links.push(link(`#jobs/${oldest?.id}`, `The oldest queued job has waited for ${duration(waitedMs)}`));
  return links;
}

/** @param {Device[]} devices @returns {HTMLElement[]} */
function fleetConcerns(devices) {
  if (!devices.length) return [link("#devices", "There are no devices yet")];
  const offline = devices.filter((device) => !device.online).length;
  const isAtWork = devices.some((device) => device.online && !device.paused);
  const links = offline ? [link("#devices?state=offline", `${counted(offline, "device")} offline`)] : [];
  if (!isAtWork && offline < devices.length) {
    links.push(link("#devices?state=paused", `Every device ${offline ? "that is online " : ""}is paused, so no job can start`));
  }
  return links;
}

/** @param {Device[]} offline @returns {HTMLElement[]} */
function offlineDevices(offline) {
  if (!offline.length) return [];
  const line = (/** @type {Device} */ { name, lastSeen }) =>
    make("span", {}, link(withQuery("#devices", { find: name }), name), " ", quiet(...(lastSeen ? ["last seen ", ago(lastSeen)] : ["never seen"])));
  const rest = offline.length > OFFLINE_SHOWN ? link("#devices?state=offline", `${offline.length - OFFLINE_SHOWN} more`) : "";
  return [make("h3", {}, "Offline devices"), lines(...offline.slice(0, OFFLINE_SHOWN).map(line), rest)];
}

/** @returns {View} */
export function overviewView() {
  const verdict = make("section");
  const tiles = make("div", { className: "tiles" });
  const day = make("section", { className: "card padded" });
  const absences = make("section", { className: "card padded" });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {[Overview, {devices: Device[]}, {requests: NetworkRequest[]}, JobPage]} */
    const [{ queued, running, stuck, hours }, { devices }, { requests }, { jobs }] = await Promise.all([
      get("overview", signal),
      get("devices", signal),
      get("network-requests", signal),
      get("jobs?state=queued&limit=1", signal),
    ]);
    const offline = devices.filter((device) => !device.online).sort((a, b) => inNaturalOrder(a.name, b.name));
    const paused = devices.filter((device) => device.paused).length;
    const pending = requests.filter((request) => request.state === "pending").length;
    const troubled = total(hours, "failed") + total(hours, "trouble");
    const concerns = [
      ...fleetConcerns(devices),
      ...(troubled ? [link("#jobs?trouble=true&endedWithin=24h", `${counted(troubled, "job")} had trouble in the last 24 hours`)] : []),
      ...(pending ? [link("#requests", `${counted(pending, "network request")} to decide`)] : []),
      ...waitingJobs(stuck, jobs[0]),
    ];
    verdict.className = `card padded verdict ${concerns.length ? "wary" : "good"}`;
    update(verdict, make("h3", {}, concerns.length ? "This needs a look" : "All is well"), lines(...concerns));
    update(
      tiles,
      tile("#jobs?state=queued", String(queued), "queued"),
      tile("#jobs?state=running", String(running), "running"),
      tile("#devices", `${devices.length - offline.length} of ${devices.length}`, paused ? `devices online; ${paused} paused` : "devices online"),
      tile("#requests", String(pending), "requests pending"),
    );
    update(day, ...chart(hours));
    update(absences, ...offlineDevices(offline));
  }
  return { title: "Overview", content: [verdict, tiles, day, absences], refresh };
}
