// How states, times and trouble are shown. A state always has a shape and a word beside its colour.

/** @import { Child } from "../lib/dom.js" */
/** @import { Fault, Managed, StepError } from "../types" */
import { ApiError } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { capitalised, count, relative } from "../lib/format.js";
import { expiryOf } from "../model/object.js";
import { muted } from "./layout.js";

/** @typedef {"good" | "busy" | "warn" | "bad" | "idle"} Tone */

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
/** @type {Record<string, { tone: Tone, shape: string, states: string[] }>} */
const LOOKS = {
  done: { tone: "good", shape: "M3 8.5l3.2 3L13 4.5", states: ["ready", "succeeded"] },
  working: { tone: "busy", shape: "M8 2a6 6 0 1 1-6 6", states: ["provisioning", "updating", "deleting", "running"] },
  waiting: { tone: "busy", shape: `${RING}M8 5v3l2 1.5`, states: ["waiting", "queued"] },
  broken: { tone: "bad", shape: "M4 4l8 8M12 4l-8 8", states: ["failed", "missing"] },
  drifted: { tone: "warn", shape: "M8 3v6M8 12.5v.1", states: ["drifted"] },
  stopped: { tone: "idle", shape: "M4 8h8", states: ["cancelled", "gone"] },
};

/**
 * A state that a later release adds looks like one that is pending.
 * @param {string} state
 */
export function lookOf(state) {
  const known = Object.values(LOOKS).find(({ states }) => states.includes(state.toLowerCase()));
  return known ?? { tone: "idle", shape: RING };
}

/** @param {string} state */
export function icon(state) {
  const { tone, shape } = lookOf(state);
  const classes = `icon ${tone}${shape === LOOKS.working?.shape ? " turning" : ""}`;
  return svg("svg", { class: classes, viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: shape }));
}

/**
 * @param {string} state
 * @param {string} [text]
 */
export const badge = (state, text = capitalised(state)) =>
  h("span", { class: `badge ${lookOf(state).tone}` }, icon(state), text);

/** @param {string} time */
export const moment = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));

/** @param {Managed} object */
export function driftSummary({ status }) {
  if (status.drift.length) return badge("drifted", count(status.drift.length, "difference"));
  return muted(status.driftCheckedAt ? "None" : "Not checked");
}

/** @param {Managed} object */
export function expirySummary(object) {
  const [stage, at] = [expiryOf(object)?.type, object.status.expiresAt];
  if (!at) return muted("Never");
  if (!stage) return moment(at);
  return h("span", { class: "badge warn" }, stage === "Expired" ? "Expired, but kept" : moment(at));
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Child[]} body
 */
export const notice = (tone, title, ...body) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, h("strong", {}, title), ...body);

/** @param {string[] | undefined} texts */
export function warnings(texts = []) {
  const items = texts.map((text) => h("li", {}, text));
  return items.length > 0 && notice("warn", count(items.length, "warning"), h("ul", {}, items));
}

/**
 * Why a step failed.
 * @param {StepError} error
 */
export function cause({ code, message, requestId }) {
  const reference = requestId && [" · request ", h("code", {}, requestId)];
  return [h("p", { class: "verbatim" }, message), h("p", { class: "small" }, h("code", {}, code), reference)];
}

/**
 * @param {Fault[]} faults
 * @param {(fault: Fault) => Child} [placeOf] Leads to where a fault is.
 */
export function faultList(faults, placeOf) {
  const items = faults.map((fault) => {
    return h("li", {}, placeOf?.(fault), fault.path && [h("code", {}, fault.path), " "], fault.message);
  });
  return h("ul", {}, items);
}

/**
 * A request's failure. Any other error is a bug, and is thrown on.
 * @param {string} title
 * @param {unknown} error
 * @param {(fault: Fault) => Child} [placeOf]
 */
export function refusal(title, error, placeOf) {
  if (!(error instanceof ApiError)) throw error;
  const { faults, message } = error;
  return notice("bad", title, faults.length ? faultList(faults, placeOf) : h("p", {}, capitalised(message)));
}
