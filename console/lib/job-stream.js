// A job and its steps, put together from its server-sent events. EventSource cannot send a token, so this uses fetch.

/** @import { Job, Step } from "../types" */
import { arrival, request } from "./api.js";

/** The service sends a comment every 15 seconds. After this long without one, the connection is dead. */
const LONGEST_SILENCE = 40_000;

export class JobStream {
  /** @type {Job | null} */
  job = null;
  /**
   * By name, in the order in which they were planned.
   * @type {Map<string, Step>}
   */
  steps = new Map();
  #path;
  #lastId = "";

  /** @param {string} path The job's path. */
  constructor(path) {
    this.#path = `${path}/events`;
  }

  /**
   * Reads on from the last event seen, until the stream ends or is worth opening anew.
   * @param {AbortSignal} signal
   * @param {() => void} onNews
   */
  async read(signal, onNews) {
    const own = new AbortController();
    const hangUp = () => own.abort();
    // A browser has six connections to a server, and hidden tabs must not use them up.
    document.addEventListener("visibilitychange", hangUp, { signal: own.signal });
    let watchdog = setTimeout(hangUp, LONGEST_SILENCE);
    try {
      const options = { query: { after: this.#lastId }, signal: AbortSignal.any([signal, own.signal]) };
      const { body } = await request("GET", this.#path, options);
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      while (reader) {
        const { done, value } = await arrival(reader.read());
        if (done) break;
        clearTimeout(watchdog);
        watchdog = setTimeout(hangUp, LONGEST_SILENCE);
        const events = (unfinished + value).split("\n\n");
        unfinished = events.pop() ?? "";
        for (const event of events) this.#take(event);
        onNews();
      }
    } catch (error) {
      if (!own.signal.aborted) throw error;
    } finally {
      clearTimeout(watchdog);
      hangUp();
    }
  }

  /** @param {string} event */
  #take(event) {
    const lines = event.split("\n");
    /** @param {string} name */
    const field = (name) => lines.flatMap((line) => (line.startsWith(`${name}:`) ? [line.slice(name.length + 1)] : []));
    const [name, data] = [field("event").at(-1)?.trim(), field("data").join("\n")];
    this.#lastId = field("id").at(-1)?.trim() ?? this.#lastId;
    if (name === "job") this.job = JSON.parse(data);
    if (name === "step") {
      /** @type {Step} */
      const step = JSON.parse(data);
      this.steps.set(step.name, step);
    }
  }
}
