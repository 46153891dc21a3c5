// Takes the raw material of the extracts from a page. Like page.js, it runs in an isolated world.
/* exported gather */

/**
 * @typedef {{ selector: string, attribute: string | null, all: boolean }} Field
 * @typedef {{ payloadBytes: number, htmlChars: number, bodyChars: number, fieldChars: number }} Limits
 */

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
  // The browser shows a JSON response as the text of one element.
  take("json", () => (/[/+]json$/.test(document.contentType) ? all("body > pre").slice(0, 1) : []));
  take("nextData", () => all("script#__NEXT_DATA__").slice(0, 1));
  take("nuxtData", () => (nuxt ? [nuxt] : []));
  take("jsonLd", () => all("script[type]").filter(isJsonLd));
  take("nextFlight", () => all("script").filter((script) => script.textContent?.includes("__next_f")));

  let truncated = false;
  /** @param {string} text @param {number} most */
  const cut = (text, most) => {
    const kept = firstCharacters(text, most);
    const isCut = kept.length < text.length;
    truncated ||= isCut;
    return { text: kept, isCut };
  };
  let room = limits.fieldChars;
  const values = fields.map((field) => {
    const found = [];
    for (const element of all(field.selector).slice(0, field.all ? undefined : 1)) {
      truncated ||= room <= 0;
      if (room <= 0) break;
      const whole = field.attribute === null ? textOf(element) : element.getAttribute(field.attribute);
      const excerpt = whole === null ? null : cut(whole.trim(), room);
      room -= Math.max(1, [...(excerpt?.text ?? "")].length);
      found.push(excerpt);
    }
    return found;
  });
  const html = wanted.includes("html") ? cut(rendered(), limits.htmlChars) : null;
  const body = wanted.includes("body") ? cut(rendered(), limits.bodyChars) : null;
  const nuxtFile = nuxt?.getAttribute("data-src") || null;
  return { scripts, fields: values, html, body, truncated, baseUrl: document.baseURI, nuxtFile };
}

/**
 * An element's text, without the scripts and styles in it, and with a space between blocks that have none.
 * @param {Element} root
 */
function textOf(root) {
  const unread = /^(script|style|noscript|template)$/;
  // A style sheet may put these in one line, and they are still separate things.
  const alwaysApart = /^(br|p|div|li|dt|dd|td|th|h[1-6]|option)$/;
  const parts = [];
  let endsInSpace = true;
  let isNewBlock = false;
  /** @type {(Node | null)[]} What is left to read, the next one last. Null is the end of a block. */
  const left = [...root.childNodes].reverse();
  while (left.length > 0) {
    const node = left.pop();
    if (node === null) {
      isNewBlock = true;
    } else if (node instanceof Text && node.data !== "") {
      if (isNewBlock && !endsInSpace && !/^\s/.test(node.data)) parts.push(" ");
      parts.push(node.data);
      endsInSpace = /\s/.test(node.data.slice(-1));
      isNewBlock = false;
    } else if (node instanceof Element && !unread.test(node.localName)) {
      const isInline = /^(inline|contents|ruby|math|none)/.test(getComputedStyle(node).display);
      if (!isInline || alwaysApart.test(node.localName)) {
        isNewBlock = true;
        left.push(null);
      }
      for (let child = node.lastChild; child; child = child.previousSibling) left.push(child);
    }
  }
  return parts.join("");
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
