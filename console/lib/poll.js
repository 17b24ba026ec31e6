// Keeps a view up to date, through outages, and rests while its tab is hidden.

import { ApiError } from "./api.js";

const RETRY_PAUSE = 1500;

export class Poller {
  #signal;
  #isHurried = false;
  #wake = () => {};

  /** @param {AbortSignal} signal Ends it. */
  constructor(signal) {
    this.#signal = signal;
    signal.addEventListener("abort", () => this.#wake());
    document.addEventListener("visibilitychange", () => this.#wake(), { signal });
  }

  /**
   * Calls `refresh` until it gives null, or fails in a way that will not pass.
   * @param {() => Promise<number | null>} refresh Gives the pause before the next call, in milliseconds.
   */
  async run(refresh) {
    while (!this.#signal.aborted) {
      this.#isHurried = false;
      const pause = await refresh().catch((error) => {
        if (error instanceof ApiError && error.isTransient) return RETRY_PAUSE;
        throw error;
      });
      if (pause === null) return;
      if (!this.#isHurried) await this.#sleep(pause);
      while (document.hidden && !this.#signal.aborted) await this.#sleep(60_000);
    }
  }

  /** Skips the next pause. */
  hurry() {
    this.#isHurried = true;
    this.#wake();
  }

  /** @param {number} pause */
  #sleep(pause) {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, pause);
      this.#wake = () => resolve(clearTimeout(timer));
    });
  }
}

/**
 * Waits for `load` to succeed, through an outage.
 * @template T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 */
export async function withRetries(signal, load) {
  /** @type {T | undefined} */
  let loaded;
  await new Poller(signal).run(async () => {
    loaded = await load();
    return null;
  });
  signal.throwIfAborted();
  return /** @type {T} */ (loaded);
}
