// The templates that are open to the caller.

/** @import { Template, Visit } from "../types" */
import { inApi, templateAddress } from "../lib/address.js";
import { all } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { withRetries } from "../lib/poll.js";
import { session } from "../lib/session.js";
import { setTitle } from "../parts/frame.js";
import { empty, heading, link, muted, table } from "../parts/layout.js";

/** @param {Visit} visit */
export async function templatesView({ root, signal }) {
  setTitle("Templates");
  /** @type {Template[]} */
  const templates = await withRetries(signal, () => all(inApi("templates"), signal));
  const rows = templates.map(({ metadata: { name }, spec }) => {
    const kinds = spec.documents.map((document) => document.kind).join(", ");
    return { cells: [link(templateAddress(name), name, { class: "name" }), spec.description, muted(kinds)] };
  });
  const advice = session.isAdmin ? [link("apply", "Apply a Template"), " to offer one."] : "An admin can add one.";
  const list = rows.length
    ? table(["Name", "Description", "Makes"], rows)
    : empty("No templates yet", "A template makes clusters and meshes from a name and a few values. ", advice);
  show(root, heading("Templates"), h("div", { class: "card" }, list));
}
