// What the agent runs in a page. It runs in an isolated world: the DOM is the page's, but the page cannot change
// these functions or the built-ins that they use. Page timers may never fire, so the agent does all the timing.
/* exported firstInvalidSelector, matches, isPresent, whenPresent, scrollOneScreen, nextFrames */
/* exported digest, sessionItems, restoreSessionItems */

/** @param {string[]} selectors */
function firstInvalidSelector(selectors) {
  return selectors.findIndex((selector) => {
    try {
      document.createDocumentFragment().querySelector(selector);
      return false;
    } catch {
      return true;
    }
  });
}

/** @param {string} pattern @param {string} url */
function matches(pattern, url) {
  return new RegExp(pattern).test(url);
}

/** @param {string} selector */
function isPresent(selector) {
  return document.querySelector(selector) !== null || queryAll(selector).length > 0;
}

/** @param {string} selector @returns {Promise<boolean>} */
function whenPresent(selector) {
  return new Promise((resolve) => {
    const observer = new MutationObserver(look);
    function look() {
      // The observer sees nothing of shadow roots, which are left to the agent's polling.
      if (!document.querySelector(selector)) return;
      observer.disconnect();
      resolve(true);
    }
    observer.observe(document, { subtree: true, childList: true, attributes: true });
    look();
  });
}

/** Moves whatever scrolls the page's content, and says whether it moved. */
function scrollOneScreen() {
  const windowWas = scrollY;
  scrollBy({ top: innerHeight, behavior: "instant" });
  if (scrollY > windowWas) return true;

  const pane = largestScrollingElement();
  if (!pane) return false;
  // A margin or a banner can give the window a little play, though the content is in an element.
  // Where the window has more, a small element is only a side bar.
  const windowHasContent = scrollY >= innerHeight;
  if (windowHasContent && area(pane) < (innerWidth * innerHeight) / 2) return false;
  const paneWas = pane.scrollTop;
  pane.scrollBy({ top: Math.min(pane.clientHeight, innerHeight), behavior: "instant" });
  return pane.scrollTop > paneWas;
}

function largestScrollingElement() {
  /** @type {Element | null} */
  let largest = null;
  for (const element of queryAll("*")) {
    if (element.scrollHeight <= element.clientHeight || element === document.documentElement) continue;
    if (largest && area(element) <= area(largest)) continue;
    if (["auto", "scroll"].includes(getComputedStyle(element).overflowY)) largest = element;
  }
  return largest;
}

/** @param {Element} element */
function area(element) {
  return element.clientWidth * element.clientHeight;
}

/** Resolves once the page has been drawn where it is, which is when lazy content learns that it is in view. */
function nextFrames() {
  return new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true))));
}

/** Sums up what the page shows, so that the agent can tell when that changes. */
function digest() {
  const roots = shadowRoots(document);
  const inRoots = roots.flatMap((root) => [...root.children]).filter((child) => child.localName !== "style");
  const texts = [document.body, ...inRoots].map((part) => (part instanceof HTMLElement ? part.innerText : ""));
  const text = texts.join(" ").trim();
  const elements = [document, ...roots].reduce((count, root) => count + root.querySelectorAll("*").length, 0);
  return {
    whole: hash(text, elements),
    withoutNumbers: hash(text.replace(/\d+/g, ""), elements),
    isBlank: /^(loading\W*)?$/i.test(text),
  };
}

/** @param {string} text @param {number} seed */
function hash(text, seed) {
  let sum = seed;
  for (let index = 0; index < text.length; index++) sum = (Math.imul(sum, 16777619) + text.charCodeAt(index)) | 0;
  return sum;
}

function sessionItems() {
  return { origin: location.origin, items: Object.entries(sessionStorage) };
}

/** @param {{ origin: string, items: [string, string][] }} stored */
function restoreSessionItems({ origin, items }) {
  if (location.origin !== origin || sessionStorage.length > 0) return;
  for (const [key, value] of items) sessionStorage.setItem(key, value);
}
