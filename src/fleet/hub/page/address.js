// All that says what the page shows is in the address, as in `#jobs?state=failed` or `#jobs/ID`.

/** @returns {{section: string, id: string, parameters: URLSearchParams}} */
export function address() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  const [section = "", id = ""] = path.split("/");
  return { section: section || "overview", id, parameters: new URLSearchParams(query.join("?")) };
}

/** @param {string} name @returns {string} */
export const parameter = (name) => address().parameters.get(name)?.trim() ?? "";

/** @param {string} path @param {Record<string, string>} parameters the empty ones are left out @returns {string} */
export function withQuery(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return query ? `${path}?${query}` : path;
}

/** The present address with other parameters. @param {Record<string, string>} changes @returns {string} */
export function changed(changes) {
  const { section, id, parameters } = address();
  return withQuery(id ? `#${section}/${id}` : `#${section}`, { ...Object.fromEntries(parameters), ...changes });
}

/** How many entries of a list come before those shown. @returns {number} */
export const skipped = () => Math.max(0, Math.floor(Number(parameter("skip"))) || 0);
