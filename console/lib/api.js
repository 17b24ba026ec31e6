// Calls the public API. Paths are relative, so the console also works below a proxy's prefix.

/** @import { Fault, Page } from "../types" */
import { setClockBy } from "./clock.js";
import { session } from "./session.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/**
 * @typedef {object} Options
 * @property {Query} [query] Values that are empty or false are left out.
 * @property {string} [body]
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 */

/** Tells the shell of `answering`, `silent` and `refused`, which is about the session's token. */
export const service = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{ code?: string, detail?: string, errors?: Fault[] }} problem
   */
  constructor(status, problem) {
    super(problem.detail ?? `the service answered with status ${status}`);
    this.status = status;
    this.code = problem.code;
    this.faults = problem.errors ?? [];
  }

  /** Whether the same request may work in a moment. */
  get isTransient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

/**
 * Gives a successful answer, or throws an `ApiError`.
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 */
export async function request(method, path, { query = {}, body, headers, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const { token } = session;
  const response = await arrival(
    fetch(given.length ? `${path}?${search}` : path, {
      method,
      body,
      signal,
      headers: { ...(token && { Authorization: `Bearer ${token}` }), ...headers },
      cache: "no-store",
      redirect: "error",
    }),
  );
  setClockBy(response);
  const error = response.ok ? null : new ApiError(response.status, await response.json().catch(() => ({})));
  service.dispatchEvent(new Event(error?.isTransient ? "silent" : "answering"));
  if (response.status === 401 && token && token === session.token) service.dispatchEvent(new Event("refused"));
  if (error) throw error;
  return response;
}

/**
 * Turns a broken connection, which the browser reports as a TypeError, into an `ApiError`.
 * @template T
 * @param {Promise<T>} transfer
 */
export async function arrival(transfer) {
  try {
    return await transfer;
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    service.dispatchEvent(new Event("silent"));
    throw new ApiError(0, { detail: "the service did not answer" });
  }
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function call(method, path, options) {
  return arrival((await request(method, path, options)).json());
}

/**
 * Every page of a list.
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<T[]>}
 */
export async function all(path, signal) {
  const items = [];
  let cursor;
  do {
    /** @type {Page<T>} */
    const page = await call("GET", path, { query: { limit: 500, cursor }, signal });
    items.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor);
  return items;
}

/**
 * For `catch`: what does not exist is null.
 * @param {unknown} error
 */
export function nullIfAbsent(error) {
  if (error instanceof ApiError && error.status === 404) return null;
  throw error;
}
