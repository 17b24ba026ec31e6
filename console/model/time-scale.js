// Places a job's steps on an axis.

/** @import { Step } from "../types" */

/** A time without any step is cut out once it is this long, or a retry on the next day would squeeze all else. */
const LONGEST_PAUSE = 30_000;
const TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
const MOST_TICKS = 7;

/**
 * When a step began and ended, or null if it has not begun.
 * @param {Step} step
 * @param {number} now
 */
export function spanOf(step, now) {
  if (!step.startedAt) return null;
  const start = Date.parse(step.startedAt);
  return { start, end: Math.max(start, step.finishedAt ? Date.parse(step.finishedAt) : now) };
}

/**
 * @param {Step[]} steps
 * @param {number} now
 */
export function timeScale(steps, now) {
  const spans = steps.flatMap((step) => spanOf(step, now) ?? []).sort((a, b) => a.start - b.start);
  const origin = spans[0]?.start ?? now;
  /** @type {{ end: number, length: number }[]} */
  const pauses = [];
  let reached = origin;
  for (const { start, end } of spans) {
    if (start - reached > LONGEST_PAUSE) pauses.push({ end: start, length: start - reached });
    reached = Math.max(reached, end);
  }
  /** @param {number} time */
  const pausedBy = (time) => pauses.reduce((sum, pause) => (pause.end <= time ? sum + pause.length : sum), 0);
  const length = Math.max(reached - origin - pausedBy(reached), 1);
  const tick = (TICKS.find((seconds) => seconds * 1000 * MOST_TICKS > length) ?? length / 1000 / MOST_TICKS) * 1000;
  return {
    /** How much time was cut out. */
    paused: pausedBy(reached),
    ticks: Array.from({ length: Math.ceil(length / tick) }, (_, n) => ({ time: n * tick, at: (n * tick) / length })),
    /**
     * From 0 to 1.
     * @param {number} time
     */
    place: (time) => (time - origin - pausedBy(time)) / length,
  };
}
