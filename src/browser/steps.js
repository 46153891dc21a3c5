// Finds what a step acts on, and fills inputs. Like page.js, it runs in an isolated world.
/* exported aim, inspectInput, fill */

/**
 * @typedef {{ is: "absent" | "hidden" | "disabled" | "noInput" | "noOption" | "notTaken" | "elsewhere" }
 *   | { is: "covered", by: string }} ElementProblem
 * @typedef {{ Err: ElementProblem }} Refused
 */

/**
 * Scrolls to the first visible match, and gives a point at which the mouse would hit it.
 * @param {string} selector @returns {{ Ok: { x: number, y: number } } | Refused}
 */
function aim(selector) {
  const matches = queryAll(selector);
  const element = firstVisiblePart(matches);
  if (!element) return { Err: { is: matches.length > 0 ? "hidden" : "absent" } };
  if (isDisabled(element)) return { Err: { is: "disabled" } };
  const point = exposedPoint(element);
  if (point) return { Ok: point };

  const boxed = element.getClientRects().length > 0 ? element : element.parentElement;
  boxed?.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const scrolledTo = exposedPoint(element);
  if (scrolledTo) return { Ok: scrolledTo };
  const [middle] = pointsOn(element);
  const cover = middle && elementAt(middle.x, middle.y);
  if (!cover) return { Err: { is: "hidden" } };
  const [firstClass] = cover.classList;
  const mark = cover.id ? `#${cover.id}` : firstClass ? `.${firstClass}` : "";
  return { Err: { is: "covered", by: cover.localName + mark } };
}

/**
 * A link around a floating image has no area of its own, and is seen and clicked through the image.
 * @param {Element[]} matches
 */
function firstVisiblePart(matches) {
  for (const match of matches) {
    const part = isVisible(match) ? match : [...match.querySelectorAll("*")].find(isVisible);
    if (part) return part;
  }
  return undefined;
}

/** @param {Element} element */
function isVisible(element) {
  const hasArea = boxesOf(element).some((box) => box.width > 0 && box.height > 0);
  const { visibility, display } = getComputedStyle(element);
  return hasArea && visibility === "visible" && (display === "contents" || element.checkVisibility());
}

/**
 * An element with `display: contents` has no box of its own, and is seen and clicked on its text.
 * @param {Element} element
 */
function boxesOf(element) {
  if (getComputedStyle(element).display !== "contents") return [...element.getClientRects()];
  const range = new Range();
  range.selectNodeContents(element);
  return [...range.getClientRects()];
}

/** @param {Element} element */
function isDisabled(element) {
  return element.matches(":disabled") || element.closest("button:disabled, [aria-disabled=true], .disabled") !== null;
}

/** @param {Element} element */
function exposedPoint(element) {
  return pointsOn(element).find(({ x, y }) => {
    const hit = elementAt(x, y);
    // A styled checkbox lies under its label, and an icon may let clicks through to its button.
    const isItsLabel = hit?.closest("label")?.control === element;
    const isItsHolder = hit?.contains(element) && hit.matches("a, button, label, [role=button]");
    // Text in a slot is reported as the shadow root's host, and not as the button around the slot.
    const isItsHost = hit?.shadowRoot?.contains(element);
    return isShownIn(hit, element) || isItsLabel || isItsHolder || isItsHost;
  });
}

/** @param {number} x @param {number} y */
function elementAt(x, y) {
  let hit = document.elementFromPoint(x, y);
  for (;;) {
    const inner = hit?.shadowRoot?.elementFromPoint(x, y);
    if (!inner || !hit?.shadowRoot?.contains(inner)) return hit;
    hit = inner;
  }
}

/** Like `contains`, but through slots and shadow roots. @param {Element | null} inner @param {Element} outer */
function isShownIn(inner, outer) {
  /** @type {Node | null} */
  let node = inner;
  while (node && node !== outer) {
    node = node instanceof ShadowRoot ? node.host : (node instanceof Element && node.assignedSlot) || node.parentNode;
  }
  return node === outer;
}

/** @param {Element} input */
function hasFocus(input) {
  let active = document.activeElement;
  while (active?.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
  return active?.contains(input) ?? false;
}

/**
 * Points on the part of an element that is in the window, the middle first.
 * @param {Element} element
 */
function pointsOn(element) {
  const points = [];
  for (const box of boxesOf(element)) {
    const left = Math.max(box.left, 0);
    const top = Math.max(box.top, 0);
    const width = Math.min(box.right, innerWidth) - left;
    const height = Math.min(box.bottom, innerHeight) - top;
    if (width <= 0 || height <= 0) continue;
    for (const across of [0.5, 0.15, 0.85]) {
      for (const down of [0.5, 0.15, 0.85]) points.push({ x: left + width * across, y: top + height * down });
    }
  }
  return points;
}

/**
 * Gives the document's URL once the input can be filled.
 * @param {string} selector @returns {{ Ok: string } | Refused}
 */
function inspectInput(selector) {
  const input = findInput(selector);
  return "Err" in input ? input : { Ok: location.href };
}

/** @param {string} selector @returns {{ Ok: HTMLElement } | Refused} */
function findInput(selector) {
  const matches = queryAll(selector);
  // Many pages hide a select behind a widget of their own.
  const element = matches.find(isVisible) ?? matches.find((match) => match instanceof HTMLSelectElement);
  if (!element) return { Err: { is: matches.length > 0 ? "hidden" : "absent" } };
  const takesNoText = /^(button|checkbox|file|image|radio|reset|submit)$/;
  const isInput =
    element instanceof HTMLSelectElement ||
    element instanceof HTMLTextAreaElement ||
    (element instanceof HTMLInputElement && !takesNoText.test(element.type)) ||
    (element instanceof HTMLElement && element.isContentEditable);
  if (!isInput) return { Err: { is: "noInput" } };
  if (isDisabled(element)) return { Err: { is: "disabled" } };
  // Some pages keep an input read-only until it has the focus, to defeat autofill.
  element.focus();
  if (element.matches("input[readonly], textarea[readonly]")) return { Err: { is: "disabled" } };
  return { Ok: element };
}

/**
 * @param {string} origin The one that `value` may go to.
 * @param {string} selector @param {string} value @returns {{ Ok: null } | Refused}
 */
function fill(origin, selector, value) {
  if (location.origin !== origin) return { Err: { is: "elsewhere" } };
  const found = findInput(selector);
  if ("Err" in found) return found;
  const input = found.Ok;
  if (input instanceof HTMLSelectElement) return pick(input, value);
  if (input instanceof HTMLInputElement && /^(color|date|datetime-local|month|range|time|week)$/.test(input.type)) {
    // These take no typing. React watches the page's own setter, not ours, so it sees a change.
    input.value = value;
    if (input.value !== value.toLowerCase() && input.value !== value) return { Err: { is: "notTaken" } };
    announce(input);
    return { Ok: null };
  }
  // Text goes to whatever has the focus, which a dialog of the page may have taken back.
  if (!hasFocus(input)) return { Err: { is: "notTaken" } };
  if (input instanceof HTMLInputElement || input instanceof HTMLTextAreaElement) input.select();
  else getSelection()?.selectAllChildren(input);
  const isEdited = type(input, value);
  const isLost = input instanceof HTMLInputElement && input.type === "number" && input.value === "" && value !== "";
  return (isEdited || value === "") && !isLost ? { Ok: null } : { Err: { is: "notTaken" } };
}

/**
 * Types all of the text as one key. Real keys would go wherever the focus is by then, which may be
 * another origin. The browser's own editing fires `input`, and the other events are fired here.
 * @param {HTMLElement} input @param {string} text
 */
function type(input, text) {
  const how = { bubbles: true, cancelable: true, composed: true };
  const key = { ...how, key: [...text].at(-1) ?? "Backspace" };
  const inputType = text === "" ? "deleteContentBackward" : "insertText";
  input.dispatchEvent(new KeyboardEvent("keydown", key));
  // An editor that cancels this event puts the text in by itself.
  const isLeftToUs = input.dispatchEvent(new InputEvent("beforeinput", { ...how, inputType, data: text || null }));
  const command = text === "" ? "delete" : "insertText";
  const isEdited = !isLeftToUs || (hasFocus(input) && document.execCommand(command, false, text));
  input.dispatchEvent(new KeyboardEvent("keyup", key));
  return isEdited;
}

/** @param {HTMLSelectElement} select @param {string} wanted @returns {{ Ok: null } | Refused} */
function pick(select, wanted) {
  const options = [...select.options].filter((option) => !option.matches(":disabled"));
  const option =
    options.find((option) => option.value === wanted) ?? options.find((option) => option.label === wanted.trim());
  if (!option) return { Err: { is: "noOption" } };
  select.selectedIndex = option.index;
  announce(select);
  return { Ok: null };
}

/** @param {Element} input */
function announce(input) {
  input.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  input.dispatchEvent(new Event("change", { bubbles: true }));
}
