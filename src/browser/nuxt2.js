// Nuxt 2 has no JSON payload: a script builds `window.__NUXT__`, which only the page's own world can see.
/* exported nuxt2 */

/**
 * The payload as plain JSON text, or null if the page has none. Throws past a limit.
 * @param {number} maxLength @param {number} maxDepth @param {number} maxValues
 * @returns {string | null}
 */
function nuxt2(maxLength, maxDepth, maxValues) {
  const root = /** @type {{ __NUXT__?: unknown }} */ (window).__NUXT__;
  // An element with that id is a global too.
  if (typeof root !== "object" || root === null || root instanceof Node) return null;
  const entered = new Set();
  let length = 0;
  let values = 0;

  /** @param {string} text */
  function counted(text) {
    length += text.length + 1;
    if (length > maxLength) throw `it expands to more than ${maxLength >> 20} MB`;
    return text;
  }

  /** @param {any} value @returns {string | undefined} */
  function plain(value) {
    if (++values > maxValues) throw `it expands to more than ${maxValues} values`;
    if (typeof value === "bigint") return counted(`"${value}"`);
    if (value instanceof RegExp) return plain(`/${value.source}/`);
    if (typeof value !== "object" || value === null || value instanceof Date) {
      const text = JSON.stringify(value);
      return text && counted(text);
    }
    if (entered.has(value)) return counted("null");
    if (entered.size >= maxDepth) throw `it nests deeper than ${maxDepth} levels`;
    entered.add(value);
    const text = value.__v_isRef === true ? plain(value.value) : container(value);
    entered.delete(value);
    return text;
  }

  /** @param {object} value */
  function container(value) {
    const parts = [];
    if (Array.isArray(value) || value instanceof Set) {
      for (const item of value) parts.push(plain(item) ?? counted("null"));
      return `[${parts.join(",")}]`;
    }
    for (const [key, item] of value instanceof Map ? value : Object.entries(value)) {
      const text = plain(item);
      const name = typeof key === "object" ? plain(key) : String(key);
      if (text !== undefined) parts.push(`${counted(JSON.stringify(name))}:${text}`);
    }
    return `{${parts.join(",")}}`;
  }

  return plain(root) ?? null;
}
