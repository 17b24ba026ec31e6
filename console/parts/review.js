// The way that every write takes: plan it, look at the plan, and apply that plan and no other.

/** @import { Query } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Applied, Fault, Receipt } from "../types" */
import { go, jobAddress, objectAddress } from "../lib/address.js";
import { ApiError } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { toYaml } from "../lib/yaml.js";
import { confirmed } from "./confirm.js";
import { button, code, empty, loading, muted } from "./layout.js";
import { planOf } from "./plan.js";
import { notice, refusal } from "./status.js";

/**
 * Sends one and the same write, whatever has been typed since, with these further parameters.
 * @typedef {(query: Query) => Promise<Applied | Receipt>} Write
 */
/**
 * @typedef {object} Hooks
 * @property {(fault: Fault) => Child} [placeOf] Leads to where a fault is.
 * @property {(faults: Fault[]) => void} [onFaults]
 * @property {() => void} [onApplied]
 */

const STARTS_JOB = ["created", "updated", "deleted", "restarted"];

export class Review {
  element = h("section", { class: "stack review", "aria-label": "Plan", tabindex: -1 });
  /** Rises whenever what is shown is outdated, so that a late answer is dropped. */
  #turn = 0;
  #hooks;

  /** @param {Hooks} [hooks] */
  constructor(hooks = {}) {
    this.#hooks = hooks;
    this.reset();
  }

  reset() {
    this.#turn++;
    const advice = "A plan shows what would change. Nothing does until it is applied.";
    show(this.element, h("div", { class: "card" }, empty("No plan yet", advice)));
  }

  /**
   * @param {Write} write
   * @param {Child} [preface]
   */
  async plan(write, preface) {
    const turn = ++this.#turn;
    this.#present(loading("Planning…"));
    try {
      const planned = asApplied(await write({ dryRun: true }));
      if (turn !== this.#turn) return;
      this.#hooks.onFaults?.([]);
      this.#present(preface, this.#verdict(write, planned), planned.items.map(planOf), documents(planned));
    } catch (error) {
      if (turn === this.#turn) this.#refused("This cannot be planned", error);
    }
  }

  /** @param {Child[]} children */
  #present(...children) {
    show(this.element, ...children);
    this.element.focus();
  }

  /**
   * @param {string} title
   * @param {unknown} error
   */
  #refused(title, error) {
    if (error instanceof ApiError) this.#hooks.onFaults?.(error.faults);
    if (error instanceof ApiError && error.code === "precondition-failed") {
      const advice =
        "Nothing was applied. Copy what you want to keep, and choose “Start again” for the latest version.";
      this.#present(notice("bad", "Someone else has changed this meanwhile", h("p", {}, advice)));
    } else {
      this.#present(refusal(title, error, this.#hooks.placeOf));
    }
  }

  /**
   * @param {Write} write
   * @param {Applied} planned
   */
  #verdict(write, planned) {
    if (planned.items.every((item) => item.outcome === "unchanged")) return notice("good", "There is nothing to apply");
    if (!session.mayWrite) return notice("idle", "Your role can plan, but only an operator can apply");
    const isDelete = planned.items.some((item) => item.outcome === "deleted");
    const [label, look] = endangered(planned).length
      ? [isDelete ? "Delete…" : "Apply…", "danger solid"]
      : ["Apply", "solid"];
    const apply = button(label, () => this.#apply(write, planned), { class: look });
    return h("div", { class: "row verdict" }, muted("Only this plan will be applied."), apply);
  }

  /**
   * @param {Write} write
   * @param {Applied} planned
   */
  async #apply(write, planned) {
    const atRisk = endangered(planned);
    if (atRisk.length && !(await confirmed(question(atRisk)))) return;
    this.#present(loading("Applying…"));
    try {
      const { items } = asApplied(await write({ expectPlan: planned.digest, allowDestructive: atRisk.length > 0 }));
      this.#hooks.onApplied?.();
      const next = destination(items);
      if (next && this.element.isConnected) go(next);
      else this.#present(notice("good", "Applied"));
    } catch (error) {
      if (error instanceof ApiError && error.code === "plan-changed") {
        await this.plan(write, notice("bad", "The plan has changed, so nothing was applied. This is the new one."));
      } else {
        // Without an answer, the write may have been stored all the same.
        const isUnknown = error instanceof ApiError && (error.status === 0 || error.status >= 500);
        this.#refused(isUnknown ? "This may not have been applied. Plan again to see." : "This was not applied", error);
      }
    }
  }
}

/**
 * @param {Applied | Receipt} answer
 * @returns {Applied}
 */
const asApplied = (answer) => ("items" in answer ? answer : { items: [answer], digest: answer.plan?.digest });

/** @param {Receipt} item */
const destroyed = (item) => item.plan?.changes.filter((change) => change.impact === "destructive") ?? [];

/** @param {Applied} planned */
const endangered = (planned) =>
  planned.items.filter(
    (item) => item.outcome === "deleted" || item.plan?.needsAllowDestructive || destroyed(item).length,
  );

/** @param {Receipt[]} items */
function question(items) {
  const losses = items.flatMap((item) => {
    const whole = `${item.kind.toLowerCase()} ${item.name}`;
    const later = (item.plan?.consequences ?? [])
      .filter(({ type, impact }) => impact === "destructive" && type !== "deletion")
      .map(({ message }) => message);
    if (item.outcome === "deleted") return [`The ${whole}, with all that it owns`, ...later];
    return [...destroyed(item).map((change) => `${change.resource} of ${whole}`), ...later];
  });
  const list = h("ul", {}, ...losses.map((loss) => h("li", {}, loss)));
  const body = [h("p", {}, "These will be destroyed, with whatever runs on them:"), list];
  return { title: "This cannot be undone", body, action: "Destroy", name: items[0]?.name };
}

/**
 * Where to go to see what came of a write.
 * @param {Receipt[]} items
 */
function destination(items) {
  const [job, ...others] = items.flatMap((item) => (STARTS_JOB.includes(item.outcome ?? "") && item.job) || []);
  if (job) return others.length ? "jobs" : jobAddress(job.id);
  const [only] = items;
  return (
    items.length === 1 && (only?.kind === "Cluster" || only?.kind === "Mesh") && objectAddress(only.kind, only.name)
  );
}

/** @param {Applied} planned */
function documents({ documents }) {
  if (!documents) return null;
  const text = documents.map(toYaml).join("---\n");
  return h("details", { class: "card" }, h("summary", {}, "The documents that the template yields"), code(text));
}
