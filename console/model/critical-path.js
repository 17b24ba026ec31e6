// The chain of steps that decides how long a job takes.

/** @import { Step } from "../types" */

/**
 * Goes back from the job's last step, each time to the one that it waited for longest.
 * @param {Step[]} steps In the order in which they were planned.
 * @returns {Set<string>} Their names.
 */
export function criticalPath(steps) {
  const before = predecessors(steps);
  const path = new Set();
  let step = lastStep(steps);
  while (step && !path.has(step.name)) {
    path.add(step.name);
    step = highest(before.get(step.name) ?? [], endOf);
  }
  return path;
}

/**
 * A step without dependencies still had to wait for the step that planned it.
 * @param {Step[]} steps
 */
function predecessors(steps) {
  const byName = new Map(steps.map((step) => [step.name, step]));
  /** @type {Map<string, Step[]>} */
  const before = new Map();
  /** @type {Step[]} */
  let planner = [];
  for (const step of steps) {
    const needed = step.dependsOn.flatMap((name) => byName.get(name) ?? []);
    before.set(step.name, needed.length ? needed : planner);
    if (step.action === "plan") planner = [step];
  }
  return before;
}

/**
 * While a job runs, its end is a guess: the step under way with the longest chain of steps after it.
 * @param {Step[]} steps
 */
function lastStep(steps) {
  const begun = steps.filter((step) => step.startedAt);
  const underWay = begun.filter((step) => !step.finishedAt);
  if (underWay.length) return highest(underWay, chainLength(steps));
  const failed = begun.filter((step) => step.state === "failed");
  return highest(failed.length ? failed : begun, endOf);
}

/** @param {Step[]} steps */
function chainLength(steps) {
  /** @type {Map<Step, number>} */
  const known = new Map();
  /** @type {(step: Step) => number} */
  const length = (step) => {
    if (!known.has(step)) {
      const after = steps.filter((other) => other.dependsOn.includes(step.name));
      known.set(step, 1 + Math.max(0, ...after.map(length)));
    }
    return known.get(step) ?? 0;
  };
  return length;
}

/** @param {Step} step */
const endOf = (step) => Date.parse(step.finishedAt ?? "") || 0;

/**
 * Of equals, the one that was planned last, as it may have come after the others within a millisecond.
 * @param {Step[]} steps
 * @param {(step: Step) => number} score
 */
const highest = (steps, score) => steps.toSorted((a, b) => score(a) - score(b)).at(-1);
