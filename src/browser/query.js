// Finds elements in a document and in its open shadow roots. The other scripts are sent with it.
/* exported shadowRoots, queryAll */

/**
 * The open shadow roots inside `scope`, however deeply they nest.
 * @param {Document | Element} scope
 */
function shadowRoots(scope) {
  /** @type {ShadowRoot[]} */
  const roots = scope instanceof Element && scope.shadowRoot ? [scope.shadowRoot] : [];
  /** @param {ParentNode} parent */
  const addThoseIn = (parent) => {
    for (const element of parent.querySelectorAll("*")) {
      if (element.shadowRoot) roots.push(element.shadowRoot);
    }
  };
  addThoseIn(scope);
  for (const root of roots) addThoseIn(root);
  return roots;
}

/**
 * The matches in the document, and then those in its shadow roots. A space in a selector may cross into one, as it
 * does in the selectors of rows.
 * @param {string} selector
 */
function queryAll(selector) {
  const matches = matchesIn(document, selector);
  if (matches.length > 0 || selector.includes(",") || shadowRoots(document).length === 0) return matches;
  const [first, ...rest] = selector.match(/(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\([^)]*\)|\s*[>+~]\s*|\\.|\S)+/g) ?? [];
  try {
    let found = matchesIn(document, first ?? selector);
    for (const part of rest) found = [...new Set(found.flatMap((outer) => matchesIn(outer, part)))];
    return found;
  } catch {
    // The selector has a space inside nested brackets, and was cut there.
    return [];
  }
}

/** @param {Document | Element} scope @param {string} selector */
function matchesIn(scope, selector) {
  return [scope, ...shadowRoots(scope)].flatMap((root) => [...root.querySelectorAll(selector)]);
}
