// The choice of where a job runs. Each option's value is the query that the hub takes for it.

import { inNaturalOrder, make } from "../dom.js";
import { recall, remember } from "../session.js";

/** @param {Record<string, string>} query @returns {string} */
function describe({ device, label, all }) {
  if (device) return device;
  const which = all ? "every device" : "any one device";
  return label ? `${which} labelled ${label}` : `${which}, unless the file narrows that`;
}

/** @returns {{node: HTMLElement, query: () => Record<string, string>, offer: (devices: Device[]) => void}} */
export function targetChoice() {
  const select = make("select");
  let chosen = recall("target") ?? "";
  const queryOf = (/** @type {string} */ value) => Object.fromEntries(new URLSearchParams(value));
  select.oninput = () => {
    chosen = select.value;
    remember("target", chosen);
  };

  /** @param {Device[]} devices */
  function offer(devices) {
    const labels = [...new Set(devices.flatMap((device) => device.labels))].sort(inNaturalOrder);
    /** @type {Record<string, string>[]} */
    const queries = [{}, { all: "true" }];
    for (const label of labels) queries.push({ label }, { label, all: "true" });
    for (const device of devices.map(({ name }) => name).sort(inNaturalOrder)) queries.push({ device });
    // A choice stays even if its device is gone. The hub then refuses the job, which must not run elsewhere.
    const values = [...new Set([...queries.map((query) => new URLSearchParams(query).toString()), chosen])];
    if (values.join() === [...select.options].map((option) => option.value).join()) return;
    select.replaceChildren(...values.map((value) => new Option(describe(queryOf(value)), value)));
    select.value = chosen;
  }

  offer([]);
  return { node: select, query: () => queryOf(chosen), offer };
}
