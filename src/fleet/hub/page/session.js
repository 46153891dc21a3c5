// Who is signed in, what they may do, and what they have typed. It is kept for this tab only.

/** @type {Record<string, string>} */
const RIGHTS = {
  "jobs:write": "submit, cancel or retry jobs, or see their files",
  "agents:write": "run commands, decide requests, pause devices or read the audit log",
};

/** Unknown until the hub has answered. @type {?{name: string, scopes: string[]}} */
let user = null;
/** @type {Map<string, string>} */
const notes = new Map();
let ending = new AbortController();

/** @returns {?string} */
export const token = () => sessionStorage.getItem("token");

/** @returns {?string} */
export const userName = () => user?.name ?? null;

/** Fires at sign-out. @returns {AbortSignal} */
export const ended = () => ending.signal;

/** @param {string} typed */
export function begin(typed) {
  // Anything else could not stand in a header.
  sessionStorage.setItem("token", typed.replace(/[^!-~]/g, ""));
}

/** @param {{name: string, scopes: string[]}} identity */
export function identify(identity) {
  // What was typed outlasts a token that was replaced, but is never shown to another user.
  if ((sessionStorage.getItem("author") ?? identity.name) !== identity.name) forgetAll();
  user = identity;
}

/** @param {string} name @returns {?string} */
export const recall = (name) => notes.get(name) ?? sessionStorage.getItem(`note ${name}`);

/** @param {string} name */
export function forget(name) {
  notes.delete(name);
  sessionStorage.removeItem(`note ${name}`);
}

/** @param {string} name @param {string} value */
export function remember(name, value) {
  forget(name);
  notes.set(name, value);
  try {
    if (user) sessionStorage.setItem("author", user.name);
    sessionStorage.setItem(`note ${name}`, value);
  } catch {
    // It is too large for the browser's store, and so lasts only until a reload.
  }
}

/** Forgets all that was typed. */
export function forgetAll() {
  notes.clear();
  for (const key of Object.keys(sessionStorage)) {
    if (key !== "token") sessionStorage.removeItem(key);
  }
}

/** Forgets the token. */
export function end() {
  sessionStorage.removeItem("token");
  user = null;
  ending.abort();
  ending = new AbortController();
}

/** @param {string[]} scopes @returns {string} why the user may not do what needs these, or nothing */
export function lacks(...scopes) {
  const missing = scopes.filter((scope) => !user?.scopes.includes(scope));
  return missing.length ? `This needs a token with the scope ${missing.join(" and ")}.` : "";
}

/** @param {string} type @returns {string} why the user may not queue such a job, or nothing */
export const cannotQueue = (type) => (type === "exec" ? lacks("jobs:write", "agents:write") : lacks("jobs:write"));

/** @returns {string} */
export function missingRights() {
  const missing = Object.entries(RIGHTS).filter(([scope]) => user && lacks(scope));
  return missing.map(([scope, what]) => `Your token lacks the scope ${scope}, so you cannot ${what}.`).join(" ");
}
