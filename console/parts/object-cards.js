// The sections of a cluster's or a mesh's page.

/** @import { Job, Managed, Resource } from "../types" */
import { jobAddress, objectAddress, PLURAL } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { capitalised, plain } from "../lib/format.js";
import { toYaml } from "../lib/yaml.js";
import { expiryOf, isLive, labelsOf, whereabouts } from "../model/object.js";
import { jobTitle, progressOf } from "./job-table.js";
import { card, code, facts, link, muted, table } from "./layout.js";
import { badge, cause, driftSummary, expirySummary, moment, notice, warnings } from "./status.js";

/** Longer values, such as certificates, are folded. */
const LONGEST_VALUE = 200;

/**
 * @param {Managed} object
 * @param {Job[]} jobs Its latest.
 */
export function notices(object, jobs) {
  const { job } = object.status;
  const [carrier, expiry] = [jobs.find(({ id }) => id === job.id), expiryOf(object)];
  const lead = (/** @type {string} */ text) => h("p", {}, link(jobAddress(job.id), text));
  const progress =
    carrier && h("p", { class: "row" }, progressOf(carrier.progress), link(jobAddress(job.id), "Follow the job"));
  return [
    carrier && isLive(job) && notice("busy", jobTitle(carrier), progress),
    job.state === "failed" &&
      notice("bad", "Its job failed", carrier?.error && cause(carrier.error), lead("Open the job")),
    job.state === "cancelled" && notice("warn", "Its job was cancelled", lead("Open the job")),
    expiry && notice("warn", expiry.type, h("p", {}, capitalised(expiry.message))),
    warnings(object.status.warnings),
  ];
}

/** @param {Managed} object */
export function summary(object) {
  const { kind, metadata, spec, status } = object;
  const labels = labelsOf(object).map((q) =>
    link(`${PLURAL[kind]}?${new URLSearchParams({ q })}`, q, { class: "label" }),
  );
  const values = {
    Location: kind === "Cluster" && whereabouts(object),
    [kind === "Mesh" ? "Istio" : "Version"]: spec.version,
    Mesh: status.mesh && link(objectAddress("Mesh", status.mesh), status.mesh),
    Team: metadata.team,
    Account: spec.account,
    Drift: [driftSummary(object), status.driftCheckedAt && muted(" · checked ", moment(status.driftCheckedAt))],
    Expires: expirySummary(object),
    Deletion: spec.deletionProtection && "Protected",
    Generation: metadata.generation,
    Created: moment(status.createdAt),
    Labels: labels.length > 0 && labels,
  };
  return h("section", { class: "card", "aria-label": "Summary" }, facts(values, "across"));
}

/** @param {Managed} object */
export function drift({ status }) {
  const rows = status.drift.map(({ resource, missing, field, wanted, actual }) => {
    const values = missing ? ["", badge("missing")] : [value(wanted), value(actual)];
    return { cells: [resource, field, ...values] };
  });
  return rows.length > 0 && card("Drift", table(["Resource", "Field", "Wanted", "Found"], rows));
}

/**
 * @param {string} title
 * @param {Record<string, unknown>} tree
 */
export function values(title, tree) {
  const pairs = leaves(tree, "").map(([path, leaf]) => [path, value(leaf)]);
  return pairs.length > 0 && card(title, facts(Object.fromEntries(pairs), "down"));
}

/** @param {Resource[]} all */
export function resources(all) {
  const rows = all.map(({ name, kind, incarnation, state, cloudId }) => ({
    key: `${name} ${incarnation}`,
    cells: [name, muted(kind), badge(state), cloudId && value(cloudId)],
  }));
  const list = table(["Name", "Kind", "State", "Id in the cloud"], rows);
  return rows.length > 0 && h("details", { class: "card" }, h("summary", {}, "Resources ", muted(rows.length)), list);
}

/**
 * Those that the page does not already tell.
 * @param {Managed} object
 */
export function conditions({ status }) {
  const own = status.conditions.filter(({ type }) => !["Ready", "Progressing", "Expiring", "Expired"].includes(type));
  const pairs = own.map(({ type, status, message }) => [type, `${status}: ${message}`]);
  return pairs.length > 0 && card("Conditions", facts(Object.fromEntries(pairs), "down"));
}

/** @param {Managed} object */
export const annotations = ({ metadata }) => values("Annotations", metadata.annotations ?? {});

/** @param {Managed} object */
export const spec = (object) => card("Spec", code(toYaml(object.spec)));

/** @param {unknown} leaf */
function value(leaf) {
  const text = plain(leaf);
  const whole = h("code", { class: "verbatim" }, text);
  if (text.length <= LONGEST_VALUE) return whole;
  return h("details", {}, h("summary", { class: "muted" }, `${text.length} characters`), whole);
}

/**
 * @param {unknown} tree
 * @param {string} path
 * @returns {[string, unknown][]}
 */
function leaves(tree, path) {
  if (typeof tree !== "object" || tree === null || Array.isArray(tree)) return [[path, tree]];
  return Object.entries(tree).flatMap(([key, branch]) => leaves(branch, path ? `${path}.${key}` : key));
}
