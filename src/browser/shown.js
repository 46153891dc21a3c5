// Writes the document as it is shown. Like page.js, it runs in an isolated world.
/* exported shown */

/** Panels that open at a click, by the classes that the common libraries give them. */
const FOLDED = /(^|[\s_-])(collapse|accordion|tab-?(pane|panel|content|item)|tabbed-block|tabs__content)/i;
/** No style sheet is needed to hide these, and the reader knows what to make of them. */
const NEVER_DRAWN = /^(head|script|style|template|noscript|datalist|option|optgroup|annotation)$/;
const PICTURE_NOTE = /^(title|desc|metadata)$/;

/**
 * The tree is written as XML, because an HTML parser would move elements that a script has put where HTML allows
 * none. A shadow root's content stands in its host, and an element that a style sheet hides gets `hidden`.
 * @param {number} mostChars The rest is left out, and the open elements are closed.
 */
function shown(mostChars) {
  const parts = [];
  let room = mostChars;
  const controlled = controlledIds();
  /** @type {({ node: Node, isInHidden: boolean } | string)[]} What is left to write, the next one last. */
  const left = document.documentElement ? [{ node: document.documentElement, isInHidden: false }] : [];
  for (let next = left.pop(); next !== undefined; next = left.pop()) {
    if (typeof next === "string") {
      parts.push(next);
      continue;
    }
    if (room < 0) continue;
    const { node, isInHidden } = next;
    if (node instanceof Text) {
      room -= node.length;
      if (room >= 0) parts.push(escaped(node.data));
    }
    if (!(node instanceof Element) || (node instanceof SVGElement && PICTURE_NOTE.test(node.localName))) continue;
    const isUnstyled = isInHidden || NEVER_DRAWN.test(node.localName);
    const isHidden = !isUnstyled && isHiddenByStyle(node);
    const isFolded = isHidden && (controlled.has(node.id) || FOLDED.test(node.getAttribute("class") ?? ""));
    if (!(node instanceof HTMLSlotElement) || isHidden) {
      const name = isXmlName(node.localName) ? node.localName : "span";
      const startTag = `<${name}${attributesOf(node, isHidden && !isFolded)}>`;
      room -= startTag.length + name.length;
      if (room < 0) continue;
      parts.push(startTag);
      left.push(`</${name}>`);
    }
    for (const child of shownChildren(node).reverse()) left.push({ node: child, isInHidden: isUnstyled || isHidden });
  }
  return { xml: parts.join(""), isCut: room < 0, encoding: document.characterSet };
}

/** The ids of the panels that a tab or a toggle opens. */
function controlledIds() {
  const toggles = queryAll("[aria-controls]");
  return new Set(toggles.flatMap((toggle) => toggle.getAttribute("aria-controls")?.match(/\S+/g) ?? []));
}

/** @param {Element} element */
function shownChildren(element) {
  if (element.localName === "style") return [];
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return assigned.length > 0 ? assigned : [...(element.shadowRoot ?? element).childNodes];
}

/** @param {Element} element */
function isHiddenByStyle(element) {
  // A page that hides all of itself does so only while it starts.
  if (element === document.documentElement || element === document.body) return false;
  const { display, visibility } = getComputedStyle(element);
  if (display === "none") return true;
  if (visibility === "visible") return false;
  return [...element.querySelectorAll("*")].every((inner) => getComputedStyle(inner).visibility !== "visible");
}

/** @param {Element} element @param {boolean} isHidden */
function attributesOf(element, isHidden) {
  let written = isHidden && !element.hasAttribute("hidden") ? ' hidden=""' : "";
  for (const { name, value } of element.attributes) {
    if (isXmlName(name)) written += ` ${name}="${escaped(value)}"`;
  }
  return written;
}

/** Whether our XML parser takes it for one name. @param {string} name */
function isXmlName(name) {
  return !/[\s"'<>=/&]/.test(name);
}

/** @param {string} text */
function escaped(text) {
  return text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
