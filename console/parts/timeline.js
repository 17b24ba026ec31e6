// A job's steps as bars on a common axis.

/** @import { Kind, Step } from "../types" */
import { objectAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { criticalPath } from "../model/critical-path.js";
import { spanOf, timeScale } from "../model/time-scale.js";
import { chips, empty, facts, link, muted } from "./layout.js";
import { cause, icon } from "./status.js";

/** @typedef {ReturnType<typeof timeScale>} Scale */

/** @param {number} share */
const percent = (share) => `${(share * 100).toFixed(2)}%`;

/** A mesh's step that waits for a member: its lookup, or a need that the member must meet. */
const MEMBER_STEP = /(?:^|: )([a-z0-9-]+)\/(?:cluster\b|need\/)/;

export class Timeline {
  #filter = "all";
  /** @type {Set<string>} */
  #opened = new Set();
  /** The one step that Tab stops at. The arrow keys reach the others. */
  #current = "";
  #isOfMesh = false;
  #redraw;

  /** @param {() => void} redraw */
  constructor(redraw) {
    this.#redraw = redraw;
  }

  /**
   * @param {Step[]} steps In the order in which they were planned.
   * @param {number} now
   * @param {Kind} kind The kind of the job's object.
   */
  draw(steps, now, kind) {
    this.#isOfMesh = kind === "Mesh";
    const [scale, critical] = [timeScale(steps, now), criticalPath(steps)];
    /** @param {Step} step */
    const start = (step) => spanOf(step, now)?.start ?? Number.MAX_SAFE_INTEGER;
    const all = steps.toSorted((a, b) => start(a) - start(b));
    const onPath = all.filter((step) => critical.has(step.name));
    const unfinished = all.filter((step) => step.state !== "succeeded");
    const shown = { critical: onPath, unfinished }[this.#filter] ?? all;
    const current = shown.find((step) => step.name === this.#current) ?? shown[0];

    /** @type {[string, (string | Node)[]][]} */
    const filters = [
      ["all", ["All steps ", muted(all.length)]],
      ["critical", ["Critical path ", muted(onPath.length)]],
      ["unfinished", ["Unfinished ", muted(unfinished.length)]],
    ];
    const choice = chips("Steps to show", filters, this.#filter, (filter) => {
      this.#filter = filter;
      this.#redraw();
    });
    const rows = shown.map((step) => this.#row(step, scale, now, critical.has(step.name), step === current));
    const list = h("ol", { "aria-label": "Steps", onkeydown: moveFocus }, rows);
    const body = rows.length ? h("div", { class: "steps" }, axis(scale), list) : empty("No such steps");
    return h(
      "section",
      { class: "card timeline", "aria-label": "Timeline" },
      h("header", {}, choice, key(scale)),
      body,
    );
  }

  /**
   * @param {Step} step
   * @param {Scale} scale
   * @param {number} now
   * @param {boolean} isCritical
   * @param {boolean} isCurrent
   */
  #row(step, scale, now, isCritical, isCurrent) {
    const [span, isOpen] = [spanOf(step, now), this.#opened.has(step.name)];
    const onclick = () => {
      if (!this.#opened.delete(step.name)) this.#opened.add(step.name);
      this.#current = step.name;
      this.#redraw();
    };
    const place = span && { "--from": percent(scale.place(span.start)), "--to": percent(scale.place(span.end)) };
    const spoken = h("span", { class: "unseen" }, `, ${step.state}${isCritical ? ", on the critical path" : ""}`);
    const line = h(
      "button",
      { type: "button", class: "step-line", tabindex: isCurrent ? 0 : -1, "aria-expanded": String(isOpen), onclick },
      h("span", { class: "step-name", title: step.name }, icon(step.state), h("span", {}, step.name), spoken),
      h("span", { class: "muted step-action" }, step.action),
      h("span", { class: "track" }, place && h("span", { class: "bar", style: place })),
      h("span", { class: "step-time" }, span && duration(span.end - span.start)),
    );
    const classes = `step ${step.state}${isCritical ? " critical" : ""}`;
    const below = isOpen ? details(step) : news(step, this.#isOfMesh);
    return h("li", { class: classes, "data-key": step.name }, line, below);
  }
}

/** @param {Scale} scale */
function axis({ ticks }) {
  const marks = ticks.map(({ time, at }) => h("span", { style: { left: percent(at) } }, duration(time)));
  return h("div", { class: "axis", "aria-hidden": "true" }, h("div", {}, marks));
}

/** @param {Scale} scale */
function key({ paused }) {
  /** @type {(classes: string, text: string) => HTMLElement} */
  const entry = (classes, text) => h("span", { class: classes }, h("span", { class: "bar" }), text);
  const pause = paused > 0 && h("span", {}, `${duration(paused)} of idle time is hidden`);
  const entries = [entry("critical", "Critical path"), entry("", "Other steps"), entry("waiting", "Waiting")];
  return h("p", { class: "key" }, pause, entries);
}

/**
 * What a step waits for or why it failed, which nobody should have to open it for.
 * @param {Step} step
 * @param {boolean} isOfMesh
 */
function news({ name, state, message, attempts }, isOfMesh) {
  if (!message || !["running", "waiting", "failed"].includes(state)) return null;
  const cluster = isOfMesh && state === "waiting" && MEMBER_STEP.exec(name)?.[1];
  const lead = cluster && [" · ", link(objectAddress("Cluster", cluster), `Open ${cluster}`)];
  return h("p", { class: "step-news" }, message, attempts > 1 && ` (${count(attempts, "attempt")})`, lead);
}

/** @param {Step} step */
function details(step) {
  /** @param {string | null} time */
  const local = (time) => time && new Date(time).toLocaleString();
  const values = {
    State: step.state,
    Message: step.error ? cause(step.error) : step.message,
    Attempts: step.attempts,
    Started: local(step.startedAt),
    Ended: step.startedAt && local(step.finishedAt),
    "Comes after": step.dependsOn.join(", "),
  };
  return h("div", { class: "step-details" }, facts(values, "down"));
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const lines = [.../** @type {Element} */ (event.currentTarget).querySelectorAll("button")];
  const at = lines.findIndex((line) => line.parentElement?.contains(document.activeElement));
  const next = lines[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: lines.length - 1 }[event.key] ?? -1];
  if (!next) return;
  event.preventDefault();
  next.focus();
}
