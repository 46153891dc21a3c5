// Signs in, shows the view that the address names, and keeps it up to date.

import { notify } from "./actions.js";
import { address } from "./address.js";
import { duration, now, renewAges } from "./clock.js";
import { element, setText } from "./dom.js";
import { syncFilters } from "./filters.js";
import { Refusal, explain, get, isAbandoned, isOutage } from "./hub.js";
import * as session from "./session.js";
import { auditView } from "./views/audit.js";
import { devicesView } from "./views/devices.js";
import { groupView } from "./views/group.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { newJobView } from "./views/new.js";
import { overviewView } from "./views/overview.js";
import { requestsView } from "./views/requests.js";

const REFRESH_MS = 2000;
/** @type {Map<string, () => View>} */
const LISTS = new Map([
  ["overview", overviewView],
  ["jobs", jobsView],
  ["devices", devicesView],
  ["requests", requestsView],
  ["audit", auditView],
  ["new", newJobView],
]);
/** @type {Map<string, (id: string) => View>} */
const DETAILS = new Map([
  ["jobs", jobView],
  ["groups", groupView],
]);

/** @type {?{path: string, view: View}} */
let shown = null;
/** When the content was last right for the present address. @type {?number} */
let loadedAt = null;
let refreshing = new AbortController();

/** @param {string} section @param {string} id @returns {View} */
function viewOf(section, id) {
  const view = /^[0-9a-f]+$/i.test(id) ? DETAILS.get(section)?.(id.toLowerCase()) : !id && LISTS.get(section)?.();
  const refuse = () => Promise.reject(new Error("The page has no such address."));
  return view || { title: "Not found", content: [], refresh: refuse };
}

/** The view stays while only the address's parameters change, and so does the focus. @returns {View} */
function currentView() {
  const { section, id } = address();
  const path = `${section}/${id}`;
  if (shown?.path === path) return shown.view;
  const view = viewOf(section, id);
  shown = { path, view };
  document.title = `${view.title} · si-agent hub`;
  setText(element("title"), view.title);
  element("controls").replaceChildren(...(view.controls ?? []));
  element("content").replaceChildren(...view.content);
  showContent(false, "Loading…");
  for (const link of element("sections").querySelectorAll("a")) link.ariaCurrent = link.hash === `#${section}` ? "page" : null;
  scrollTo(0, 0);
  element("title").focus({ preventScroll: true });
  return view;
}

function dropView() {
  shown = null;
  for (const id of ["title", "controls", "content"]) element(id).replaceChildren();
}

/** @param {boolean} isShown @param {string} [instead] */
function showContent(isShown, instead = "") {
  element("content").hidden = !isShown;
  setText(element("loading"), instead);
}

function showSession() {
  const isSignedIn = session.token() !== null;
  element("sign-in").hidden = isSignedIn;
  for (const id of ["sections", "account", "signed-in"]) element(id).hidden = !isSignedIn;
  setText(element("user"), session.userName() ?? "");
  setText(element("rights"), session.missingRights());
}

/** @param {string} why */
function signOut(why) {
  session.end();
  dropView();
  loadedAt = null;
  document.title = "si-agent hub";
  notify("");
  setText(element("outage"), "");
  setText(element("sign-in-problem"), why);
  showSession();
  element("token").focus();
}

/** @param {AbortSignal} signal @returns {Promise<void>} */
async function identify(signal) {
  const identity = await get("whoami", signal);
  if (!identity.scopes.includes("jobs:read")) throw new Refusal(401, "This page needs a user's token with the scope jobs:read.");
  session.identify(identity);
  showSession();
}

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Refusal && error.status === 401) return signOut(explain(error));
  const staleSince = isOutage(error) ? loadedAt : null;
  const age = staleSince === null ? "" : ` What you see is ${duration(now() - staleSince)} old.`;
  setText(element("outage"), isOutage(error) ? `${explain(error)}${age} The page keeps trying.` : "");
  element("content").classList.add("stale");
  if (staleSince === null) showContent(false, `Cannot load this: ${explain(error)}`);
}

/** Takes the place of a refresh that is under way, so that a slow answer cannot overwrite a newer one. */
async function refresh() {
  refreshing.abort();
  refreshing = new AbortController();
  const { signal } = refreshing;
  if (session.token() === null || document.hidden) return;
  try {
    if (session.userName() === null) await identify(signal);
    await currentView().refresh(signal);
    signal.throwIfAborted();
    loadedAt = now();
    element("content").classList.remove("stale");
    showContent(true);
    if (element("outage").textContent) dispatchEvent(new Event("recovered"));
    setText(element("outage"), "");
  } catch (error) {
    if (!isAbandoned(error) && !signal.aborted) showFailure(error);
  }
  renewAges();
  setTimeout(() => signal.aborted || refresh(), REFRESH_MS);
}

element("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (element("token"));
  session.begin(input.value);
  input.value = "";
  showContent(false, "Loading…");
  showSession();
  void refresh();
};
element("sign-out").onclick = () => {
  session.forgetAll();
  signOut("");
};
element("notice").onclick = () => notify("");
addEventListener("hashchange", () => {
  loadedAt = null;
  element("content").classList.add("stale");
  notify("");
  syncFilters();
  void refresh();
});
addEventListener("acted", refresh);
document.addEventListener("visibilitychange", refresh);

if (session.token() === null) {
  signOut("");
} else {
  showContent(false, "Loading…");
  showSession();
  void refresh();
}
