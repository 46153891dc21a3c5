// Signing in, the three views, and the form for a new job.

import { Refusal, attempt, badge, call, dialog, element, field, fill, get, make } from "./common.js";
import { showResults } from "./results.js";

/**
 * @typedef {{id: string, type: string, state: string, items: number, createdAt: string, hasResults: boolean,
 *   device?: string, error?: string, itemErrors?: number, waitingFor?: string, cancelRequested?: boolean}} Job
 * @typedef {{name: string, lastSeen: ?string, online: boolean, capabilities: string[], allowlist: ?string[],
 *   report: ?{version: string, platform: string, capabilities: string[], browser: boolean, sandbox: boolean,
 *   restricted: boolean}}} Device
 * @typedef {{id: string, host: string, ports: number[], device: string, state: string, count: number,
 *   note?: string}} NetworkRequest
 * @typedef {[string, (Node | string)[]]} Row
 */

const REFRESH_MS = 2000;
const VIEWS = ["jobs", "devices", "requests"];
/** @type {Record<string, string>} */
const TONES = { running: "busy", done: "good", approved: "good", failed: "bad", denied: "bad", pending: "wary" };
/** @type {Record<string, object>} */
const TEMPLATES = {
  "http.batch": { requests: [{ id: "home", method: "GET", url: "https://example.com/" }] },
  "browser.batch": { pages: [{ id: "home", url: "https://example.com/", extract: ["jsonLd", "screenshot"] }] },
  exec: { command: "uname -a" },
};

/** The signed-in token's scopes. @type {?string[]} */
let scopes = null;
/** Where each page of jobs so far began, and where the next would. @type {string[]} */
let pages = [];
let nextPage = "";
/** Counts refreshes, so that a slow answer cannot overwrite a newer one. */
let latest = 0;
/** Makes a second click on Submit, or a second try after a lost answer, queue nothing new. */
let submission = "";

/** @returns {string} */
const currentView = () => VIEWS.find((view) => location.hash === `#${view}`) ?? "jobs";

/** @param {string} scope @returns {boolean} */
const may = (scope) => scopes?.includes(scope) ?? false;

/** @param {string} text @returns {HTMLElement} */
const note = (text) => make("span", { className: "note" }, text);

/** @param {string} iso @returns {HTMLElement} */
function ago(iso) {
  const minutes = Math.floor((Date.now() - Date.parse(iso)) / 60_000);
  const words = minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  const date = new Date(iso);
  return make("time", { dateTime: iso, title: date.toLocaleString() }, minutes < 48 * 60 ? words : date.toLocaleDateString());
}

/** @param {string} label @param {string} subject @param {() => Promise<unknown>} action @returns {HTMLElement} */
function button(label, subject, action) {
  const onclick = () => attempt("problem", action).then(refresh);
  return make("button", { ariaLabel: `${label} ${subject}`, onclick }, label);
}

/** @param {Job} job @returns {Row} */
function jobRow(job) {
  const actions = make("span", {});
  if (job.hasResults) actions.append(button("Results", job.id, () => showResults(job.id)));
  if (["queued", "running"].includes(job.state) && may("jobs:write")) {
    actions.append(button("Cancel", job.id, () => call("POST", `jobs/${job.id}/cancel`)));
  }
  const errors = job.itemErrors ? `${job.itemErrors} with errors` : "";
  const remark = job.error ?? job.waitingFor ?? (job.cancelRequested ? "being canceled" : errors);
  const id = make("span", { className: "id" }, job.id);
  const state = badge(job.state, TONES[job.state]);
  return [job.id, [id, job.type, state, String(job.items), job.device ?? "any", ago(job.createdAt), note(remark), actions]];
}

/** @param {Device} device @returns {Row} */
function deviceRow({ name, lastSeen, online, capabilities, allowlist, report }) {
  const poll = make("span", {}, badge(online ? "online" : "away", online ? "good" : ""), " ", lastSeen ? ago(lastSeen) : "never");
  const allowed = capabilities.map((it) => (!report || report.capabilities.includes(it) ? it : `${it} (off on the machine)`));
  const hosts = allowlist ? allowlist.join(", ") || "no host" : "any host";
  return [name, [
    make("b", {}, name),
    poll,
    note(allowed.join(", ") || "none"),
    report ? badge(report.browser ? "found" : "none", report.browser ? "good" : "wary") : "",
    report ? badge(report.sandbox ? "works" : "none", report.sandbox ? "good" : "wary") : "",
    note(report?.restricted ? `${hosts}, within the machine's own allowlist` : hosts),
    report ? `${report.version} on ${report.platform}` : "",
  ]];
}

/** @param {NetworkRequest} request @returns {Row} */
function requestRow({ id, host, ports, device, state, count, note: remark }) {
  /** @param {string} label @returns {HTMLElement} */
  const decide = (label) => button(label, `${host} for ${device}`, () => call("POST", `network-requests/${id}/${label.toLowerCase()}`));
  const choices = state === "pending" ? ["Approve", "Deny"] : state === "denied" ? ["Approve"] : [];
  const actions = make("span", {}, ...(may("agents:write") ? choices.map(decide) : []));
  return [id, [make("b", {}, host), ports.join(", "), device, badge(state, TONES[state]), String(count), note(remark ?? ""), actions]];
}

/** @returns {Promise<void>} */
function refresh() {
  const [turn, view] = [++latest, currentView()];
  const query = new URLSearchParams({ order: "newest", limit: "50", state: field("state").value, after: pages.at(-1) ?? "" });
  return attempt("outage", async () => {
    if (!may("jobs:read")) return;
    /** @type {Promise<any>[]} */
    const asked = [get("network-requests"), view === "jobs" ? get(`jobs?${query}`) : view === "devices" ? get("devices") : Promise.resolve({})];
    const [{ requests }, { jobs, next, devices }] = await Promise.all(asked).catch((error) => {
      if (error instanceof Refusal && error.status === 401) signOut();
      throw error;
    });
    if (turn !== latest) return;
    const pending = requests.filter((/** @type {NetworkRequest} */ request) => request.state === "pending").length;
    Object.assign(element("pending"), { textContent: String(pending), hidden: !pending });
    if (view === "requests") fill("requests", requests.map(requestRow));
    if (devices) fill("devices", devices.map(deviceRow));
    if (jobs) {
      fill("jobs", jobs.map(jobRow));
      nextPage = next;
      element("older").hidden = !next;
      element("newer").hidden = !pages.length;
    }
  });
}

/** @returns {Promise<void>} */
function show() {
  element("sign-in").hidden = Boolean(scopes);
  element("views").hidden = element("account").hidden = !scopes;
  element("new-job").hidden = !may("jobs:write");
  for (const view of VIEWS) element(`view-${view}`).hidden = !scopes || view !== currentView();
  for (const link of element("views").querySelectorAll("a")) link.ariaCurrent = link.hash === `#${currentView()}` ? "page" : null;
  if (!scopes) element("token").focus();
  return refresh();
}

/** @returns {Promise<void>} */
async function signIn() {
  try {
    const me = await get("whoami");
    if (!me.scopes.includes("jobs:read")) throw new Error("This page needs a user's token with the scope jobs:read.");
    scopes = me.scopes;
    element("user").textContent = me.name;
  } catch (error) {
    signOut();
    throw error;
  }
  await show();
}

/** @returns {void} */
function signOut() {
  sessionStorage.removeItem("token");
  scopes = null;
  for (const id of [...VIEWS, "results"]) element(id).replaceChildren();
  for (const id of ["composer", "viewer"]) dialog(id).close();
  void show();
}

/** @returns {void} */
function useTemplate() {
  const type = field("template").value;
  field("job-file").value = JSON.stringify({ type, input: TEMPLATES[type] }, null, 2);
  newSubmission();
}

/** @returns {void} */
function newSubmission() {
  submission = crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** @returns {Promise<void>} */
async function compose() {
  const { devices } = await get("devices");
  const options = devices.map((/** @type {Device} */ { name }) => make("option", { value: name }, name));
  element("target").replaceChildren(make("option", { value: "" }, "any device"), ...options);
  element("compose-problem").textContent = "";
  if (!field("job-file").value) useTemplate();
  newSubmission();
  dialog("composer").showModal();
}

/** @returns {Promise<void>} */
async function submit() {
  const query = new URLSearchParams({ device: field("target").value });
  const { warnings } = await (await call("POST", `jobs?${query}`, { body: field("job-file").value, key: submission })).json();
  dialog("composer").close();
  element("problem").textContent = warnings ? `The job is queued, with warnings: ${warnings.join("; ")}` : "";
  field("state").value = "";
  await turnTo([]);
}

/** @param {string[]} trail @returns {Promise<void>} */
function turnTo(trail) {
  pages = trail;
  return refresh();
}

element("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // Anything else could not stand in a header.
  sessionStorage.setItem("token", field("token").value.replace(/[^!-~]/g, ""));
  field("token").value = "";
  void attempt("problem", signIn);
};
element("compose").onsubmit = (event) => {
  event.preventDefault();
  void attempt("compose-problem", submit);
};
element("compose").oninput = newSubmission;
element("template").onchange = useTemplate;
element("new-job").onclick = () => attempt("problem", compose);
element("close-composer").onclick = () => dialog("composer").close();
element("close-viewer").onclick = () => dialog("viewer").close();
element("viewer").onclose = () => element("results").replaceChildren();
element("sign-out").onclick = signOut;
element("state").onchange = () => turnTo([]);
element("older").onclick = () => turnTo([...pages, nextPage]);
element("newer").onclick = () => turnTo(pages.slice(0, -1));
addEventListener("hashchange", show);

await (sessionStorage.getItem("token") ? attempt("problem", signIn) : show());
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (scopes && !document.hidden) await refresh();
}
