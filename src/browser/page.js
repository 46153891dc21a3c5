// What the agent runs in a page. It runs in an isolated world: the DOM is the page's, but the page cannot change
// these functions or the built-ins that they use. Page timers may never fire, so the agent does all the timing.
/* exported firstInvalidSelector, matches, isPresent, whenPresent, scrollOneScreen, nextFrames, gather */

/**
 * @typedef {{ selector: string, attribute: string | null, all: boolean }} Field
 * @typedef {{ payloadBytes: number, htmlChars: number, fieldChars: number }} Limits
 */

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
  return document.querySelector(selector) !== null;
}

/** @param {string} selector @returns {Promise<boolean>} */
function whenPresent(selector) {
  return new Promise((resolve) => {
    const observer = new MutationObserver(look);
    function look() {
      if (!isPresent(selector)) return;
      observer.disconnect();
      resolve(true);
    }
    observer.observe(document, { subtree: true, childList: true, attributes: true });
    look();
  });
}

/** Says whether the page moved. */
function scrollOneScreen() {
  const before = scrollY;
  scrollBy({ top: innerHeight, behavior: "instant" });
  return scrollY > before;
}

/** Resolves once the page has been drawn where it is, which is when lazy content learns that it is in view. */
function nextFrames() {
  return new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true))));
}

/**
 * The raw material of the extracts, as text: JSON parsed here would lose its numbers' spelling and its keys' order.
 * @param {string[]} wanted @param {Field[]} fields @param {Limits} limits
 */
function gather(wanted, fields, limits) {
  /** @param {string} selector */
  const all = (selector) => [...document.querySelectorAll(selector)];
  /** @type {Record<string, string[] | null>} An extract's scripts; null if they are too large. */
  const scripts = {};
  /** @param {string} name @param {() => Element[]} find */
  const take = (name, find) => {
    if (!wanted.includes(name)) return;
    const texts = find().map((element) => element.textContent ?? "");
    scripts[name] = new Blob(texts).size <= limits.payloadBytes ? texts : null;
  };
  const nuxt = document.querySelector("script#__NUXT_DATA__") ?? document.querySelector("script[data-nuxt-data]");
  take("nextData", () => all("script#__NEXT_DATA__").slice(0, 1));
  take("nuxtData", () => (nuxt ? [nuxt] : []));
  take("jsonLd", () => all("script[type]").filter(isJsonLd));
  take("nextFlight", () => all("script").filter((script) => script.textContent?.includes("__next_f")));

  let truncated = false;
  /** @param {string} text @param {number} most */
  const cut = (text, most) => {
    const kept = firstCharacters(text, most);
    truncated ||= kept.length < text.length;
    return kept;
  };
  let room = limits.fieldChars;
  const values = fields.map((field) => {
    const found = [];
    for (const element of all(field.selector).slice(0, field.all ? undefined : 1)) {
      truncated ||= room <= 0;
      if (room <= 0) break;
      const whole = field.attribute === null ? element.textContent : element.getAttribute(field.attribute);
      const text = whole === null ? null : cut(whole.trim(), room);
      room -= Math.max(1, [...(text ?? "")].length);
      found.push(text);
    }
    return found;
  });
  const html = wanted.includes("html") ? cut(rendered(), limits.htmlChars) : null;
  const source = nuxt?.getAttribute("data-src");
  return { scripts, nuxtFile: source ? [document.baseURI, source] : null, fields: values, html, truncated };
}

/** @param {Element} script */
function isJsonLd(script) {
  return /^\s*application\/ld\+json\s*(;|$)/i.test(script.getAttribute("type") ?? "");
}

function rendered() {
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  return doctype + (document.documentElement?.outerHTML ?? "");
}

/** @param {string} text @param {number} most */
function firstCharacters(text, most) {
  if (text.length <= most) return text;
  let end = 0;
  for (let count = 0; count < most && end < text.length; count++) {
    end += (text.codePointAt(end) ?? 0) > 0xffff ? 2 : 1;
  }
  return text.slice(0, end);
}
