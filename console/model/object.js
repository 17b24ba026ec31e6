// What is worth saying about a cluster or a mesh.

/** @import { JobState, Managed } from "../types" */

/** @param {{ state: JobState }} job */
export const isLive = (job) => job.state === "queued" || job.state === "running";

/**
 * Where a cluster runs, or what a mesh spans.
 * @param {Managed} object
 */
export function whereabouts({ spec }) {
  if (spec.members) return Object.keys(spec.members).join(", ");
  if (spec.eks) return `EKS · ${spec.eks.region}`;
  return spec.gke ? `GKE · ${spec.gke.location}` : "External";
}

/** @param {Managed} object */
export const labelsOf = (object) => Object.entries(object.metadata.labels ?? {}).map((pair) => pair.join("="));

/**
 * The condition `Expiring` or `Expired`, if one holds.
 * @param {Managed} object
 */
export const expiryOf = (object) =>
  object.status.conditions.find(({ type, status }) => ["Expiring", "Expired"].includes(type) && status === "True");

/**
 * The document that the object was made from.
 * @param {Managed} object
 */
export function documentOf({ apiVersion, kind, metadata: { name, team, labels, annotations }, spec }) {
  const maps = Object.entries({ labels, annotations }).filter(([, map]) => Object.keys(map ?? {}).length);
  return { apiVersion, kind, metadata: { name, team, ...Object.fromEntries(maps) }, spec };
}
