// Calls to the hub. Each ends when the hub falls silent, and at sign-out.

import { setClock } from "./clock.js";
import * as session from "./session.js";

const READ_SILENCE_MS = 4000;
/** For a change, or a large body. */
export const LONG_SILENCE_MS = 30_000;

export class Refusal extends Error {
  /** @param {number} status 0 if no whole answer came @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Whether the hub is away or in trouble, so that a change may or may not have been made. @param {unknown} error */
export const isOutage = (error) => error instanceof Refusal && (error.status === 0 || error.status >= 500);

/** Whether the page itself gave the call up. @param {unknown} error */
export const isAbandoned = (error) => error instanceof DOMException && error.name === "AbortError";

/** @param {unknown} error @returns {string} */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.endsWith(".") ? text : `${text}.`;
}

/** @typedef {{body?: string, key?: string, signal?: AbortSignal, silenceMs?: number}} Options */

/**
 * @param {string} method
 * @param {string} path below /v1/
 * @param {Options} options
 * @returns {AsyncGenerator<Uint8Array<ArrayBuffer>>} the answer's body, as it comes
 */
export async function* pieces(method, path, { body, key, signal, silenceMs = READ_SILENCE_MS }) {
  const abandoned = AbortSignal.any([session.ended(), ...(signal ? [signal] : [])]);
  const over = new AbortController();
  /** @template T @param {Promise<T>} awaited @returns {Promise<T>} */
  async function patiently(awaited) {
    const timer = setTimeout(() => over.abort(), silenceMs);
    try {
      return await awaited;
    } catch {
      abandoned.throwIfAborted();
      throw new Refusal(0, "The hub does not answer.");
    } finally {
      clearTimeout(timer);
    }
  }

  try {
    const headers = { Authorization: `Bearer ${session.token()}`, ...(key && { "Idempotency-Key": key }) };
    const request = { method, headers, body, signal: AbortSignal.any([abandoned, over.signal]) };
    const response = await patiently(fetch(`v1/${path}`, request));
    if (!response.ok) throw await patiently(refusalOf(response));
    setClock(response.headers.get("Date"));
    const reader = /** @type {ReadableStream<Uint8Array<ArrayBuffer>>} */ (response.body).getReader();
    for (let read = await patiently(reader.read()); !read.done; read = await patiently(reader.read())) {
      yield read.value;
    }
    abandoned.throwIfAborted();
  } finally {
    over.abort();
  }
}

/** @param {Response} response @returns {Promise<Refusal>} */
async function refusalOf(response) {
  // A proxy's answer is no JSON.
  const answer = await response.json().catch(() => null);
  return new Refusal(response.status, answer?.error ?? `The hub answered ${response.status}.`);
}

/** @param {string} method @param {string} path @param {Options} options @returns {Promise<any>} */
async function json(method, path, options) {
  const decoder = new TextDecoder();
  let text = "";
  for await (const piece of pieces(method, path, options)) text += decoder.decode(piece, { stream: true });
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal(0, "Something other than the hub answered.");
  }
}

/** @param {string} path @param {AbortSignal} [signal] @returns {Promise<any>} */
export const get = (path, signal) => json("GET", path, { signal });

/** Like `get`, for an answer that the hub may have to look for. @param {string} path @param {AbortSignal} [signal] @returns {Promise<any>} */
export const search = (path, signal) => json("GET", path, { signal, silenceMs: LONG_SILENCE_MS });

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export const post = (path, options) => json("POST", path, { silenceMs: LONG_SILENCE_MS, ...options });

/** @param {string} path @param {AbortSignal} [signal] @returns {Promise<Blob>} */
export async function blob(path, signal) {
  const source = pieces("GET", path, { signal, silenceMs: LONG_SILENCE_MS });
  /** @type {unknown} */
  let failure = null;
  /** @param {ReadableStreamDefaultController} stream */
  async function pull(stream) {
    const next = await source.next().catch((error) => void (failure = error));
    if (next?.value) stream.enqueue(next.value);
    else stream.close();
  }
  // Made this way, a large one goes to disk.
  const whole = await new Response(new ReadableStream({ pull })).blob();
  if (failure) throw failure;
  return whole;
}

/**
 * Posts under an idempotency key that lasts until the hub's answer has come. So asking again after
 * a lost answer, or after a reload, queues nothing new.
 * @param {string} path
 * @param {string} [body]
 * @returns {Promise<Queued>}
 */
export async function queueOnce(path, body = "") {
  const name = `key of ${path} ${body}`;
  const key = session.recall(name) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  session.remember(name, key);
  try {
    const queued = await post(path, { body, key });
    session.forget(name);
    return queued;
  } catch (error) {
    if (!isOutage(error)) throw error;
    throw new Refusal(0, `${explain(error)} The job may be queued. Try again: it will not be queued twice.`);
  }
}
