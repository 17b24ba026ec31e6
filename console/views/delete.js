// What deleting a cluster or a mesh would remove.

/** @import { Kind, Managed, Visit } from "../types" */
import { inApi, objectAddress } from "../lib/address.js";
import { call } from "../lib/api.js";
import { show } from "../lib/dom.js";
import { withRetries } from "../lib/poll.js";
import { setTitle } from "../parts/frame.js";
import { heading, link } from "../parts/layout.js";
import { Review } from "../parts/review.js";

/**
 * @param {Kind} kind
 * @param {Visit} visit
 */
export async function deleteView(kind, { root, signal, name }) {
  const [address, title] = [objectAddress(kind, name), `Delete ${kind.toLowerCase()} ${name}`];
  setTitle(title);
  /** @type {Managed} */
  const { metadata } = await withRetries(signal, () => call("GET", inApi(address), { signal }));
  const review = new Review();
  show(root, heading(title, { above: link(address, `${kind} ${name}`) }), review.element);
  // With the uid, a later object of the same name is safe from this page.
  await review.plan((query) => call("DELETE", inApi(address), { query: { ...query, uid: metadata.uid } }));
}
