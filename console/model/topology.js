// A mesh's members and the links between them, from its spec and from what has been built.

/** @import { Managed, Resource } from "../types" */

/**
 * @typedef {object} Site A member.
 * @property {string} name
 * @property {string | null} primary The member whose control plane serves it, if it is a remote.
 * @property {string} network
 * @property {Managed | undefined} cluster
 */
/**
 * @typedef {object} Link A primary's watch on another member's API.
 * @property {Site} from
 * @property {Site} to
 * @property {boolean} serves Whether the primary is that member's control plane too.
 * @property {"ready" | "pending" | "drifted"} state
 */
/** @typedef {{ sites: Site[], links: Link[] }} Topology */

/**
 * @param {Managed} mesh
 * @param {Managed[]} clusters
 * @param {Resource[]} resources The mesh's.
 * @returns {Topology} Each primary comes before its remotes.
 */
export function topology(mesh, clusters, resources) {
  const members = Object.entries(mesh.spec.members ?? {}).map(([name, member]) => ({
    name,
    primary: member?.controlPlane && member.controlPlane !== name ? member.controlPlane : null,
    network: member?.network ?? name,
    cluster: clusters.find((cluster) => cluster.metadata.name === name),
  }));
  const primaries = members.filter((site) => !site.primary);
  const sites = primaries.flatMap((primary) => [primary, ...members.filter((site) => site.primary === primary.name)]);
  const ready = new Set(resources.filter(({ state }) => state === "ready").map(({ name }) => name));
  const drifted = new Set(mesh.status.drift.map(({ resource }) => resource));

  /** @type {(from: Site, to: Site) => Link} */
  const link = (from, to) => {
    const secret = `${from.name}/remote-secret/${to.name}`;
    const built = ready.has(secret) ? "ready" : "pending";
    return { from, to, serves: to.primary === from.name, state: drifted.has(secret) ? "drifted" : built };
  };
  const links = primaries.flatMap((from) => sites.filter((to) => to !== from).map((to) => link(from, to)));
  return { sites, links };
}
