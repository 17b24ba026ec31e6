// Where things are, in the API and in the console. The console's addresses are the API's paths, after a `#`.

/** @import { Kind } from "../types" */

export const PLURAL = { Cluster: "clusters", Mesh: "meshes" };

/**
 * @param {Kind} kind
 * @param {string} name
 */
export const objectAddress = (kind, name) => `${PLURAL[kind]}/${encodeURIComponent(name)}`;

/** @param {string} id */
export const jobAddress = (id) => `jobs/${encodeURIComponent(id)}`;

/** @param {string} name */
export const templateAddress = (name) => `templates/${encodeURIComponent(name)}`;

/** @param {string} address */
export const inApi = (address) => `v1/${address}`;

/** @param {string} address */
export const inConsole = (address) => `#/${address}`;

/** @param {string} address */
export function go(address) {
  location.hash = inConsole(address);
}

/**
 * Keeps a view's filters in its address, so that reloading, going back and sharing keep them.
 * @param {Record<string, string | number>} values Those that are empty or 0 are left out.
 */
export function remember(values) {
  const given = Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  const [path] = location.hash.split("?");
  history.replaceState(null, "", given.length ? `${path || "#/"}?${new URLSearchParams(given)}` : path);
}
