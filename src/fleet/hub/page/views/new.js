// Queues a job, from a short form for a crawl or from JSON.

import { button } from "../actions.js";
import { parameter, withQuery } from "../address.js";
import { crawlForm } from "../compose/crawl.js";
import { jsonForm } from "../compose/json.js";
import { targetChoice } from "../compose/target.js";
import { bar, labelled, link, make, setText } from "../dom.js";
import { Refusal, explain, get, isAbandoned, isOutage, post, queueOnce } from "../hub.js";
import { openQueued } from "../job-parts.js";
import { lacks } from "../session.js";

/** @returns {View} */
export function newJobView() {
  const json = jsonForm();
  const crawl = crawlForm((text) => {
    json.replace(text);
    location.hash = "#new?as=json";
  });
  const target = targetChoice();
  const tabs = { crawl: link("#new", "Crawl a site"), json: link("#new?as=json", "Any job, as JSON") };
  const problem = make("p", { className: "problem", role: "alert" });
  const doubts = make("div", { role: "alert" });
  let isAboutOutage = false;
  /** @returns {JobForm} */
  const chosenForm = () => (parameter("as") === "json" ? json : crawl);

  /** @param {() => Promise<void>} step @returns {Promise<void>} */
  async function attempt(step) {
    setText(problem, "");
    doubts.replaceChildren();
    try {
      await step();
    } catch (error) {
      if (isAbandoned(error)) return;
      isAboutOutage = isOutage(error);
      if (chosenForm().showAtField?.(explain(error))) return;
      setText(problem, error instanceof Refusal && error.status === 400 ? `The hub refuses this job. ${explain(error)}` : explain(error));
      problem.scrollIntoView({ block: "nearest" });
    }
  }

  /** @param {Record<string, string>} query @param {string} text @returns {Promise<void>} */
  async function queue(query, text) {
    const queued = await queueOnce(withQuery("jobs", query), text);
    // Whoever has gone on to another view is not pulled away from it.
    if (form.isConnected) openQueued(queued);
  }

  /** A warning often means a misspelt field, so it comes before the job is queued. @returns {Promise<void>} */
  async function checkAndQueue() {
    const [query, text] = [target.query(), chosenForm().text()];
    /** @type {{warnings: string[]}} */
    const { warnings } = await post(withQuery("jobs", { ...query, check: "true" }), { body: text });
    if (!warnings.length) return queue(query, text);
    doubts.append(
      ...warnings.map((warning) => make("p", { className: "remark" }, `Warning: ${warning}`)),
      bar("Nothing is queued yet.", button("Queue it anyway", {}, () => attempt(() => queue(query, text)))),
    );
    doubts.scrollIntoView({ block: "nearest" });
  }

  const submit = button("Submit", { primary: true, barred: lacks("jobs:write") }, () => attempt(checkAndQueue));
  const form = make(
    "div",
    { className: "card padded form" },
    make("nav", { ariaLabel: "Kind of form" }, tabs.crawl, tabs.json),
    crawl.node,
    json.node,
    make("div", { className: "bar fields" }, labelled("Run on", target.node), submit),
    problem,
    doubts,
  );
  // The offer to queue anyway was about the text as it stood.
  form.addEventListener("input", () => doubts.replaceChildren());
  crawl.node.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.repeat && !event.isComposing && event.target instanceof HTMLInputElement) submit.click();
  });
  addEventListener("recovered", () => {
    if (isAboutOutage && problem.textContent) setText(problem, "The hub is back. Submit again: the job will not be queued twice.");
  });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const isJson = chosenForm() === json;
    if (json.node.hidden === isJson) {
      doubts.replaceChildren();
      setText(problem, "");
    }
    json.node.hidden = !isJson;
    crawl.node.hidden = isJson;
    tabs.json.ariaCurrent = isJson ? "page" : null;
    tabs.crawl.ariaCurrent = isJson ? null : "page";
    target.offer((await get("devices", signal)).devices);
  }
  return { title: "New job", controls: [form], content: [], refresh };
}
