// Creating from a template.

/** @import { Fault, Schema, Visit } from "../types" */
import { inApi, templateAddress } from "../lib/address.js";
import { call } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { withRetries } from "../lib/poll.js";
import { session } from "../lib/session.js";
import { setTitle } from "../parts/frame.js";
import { heading, link } from "../parts/layout.js";
import { Review } from "../parts/review.js";
import { ValueField } from "../parts/value-field.js";

const NAME = {
  type: "string",
  title: "Name",
  description: "Lowercase letters, digits and hyphens. The name of an earlier instance changes that one.",
};

/** @param {Visit} visit */
export async function instantiateView({ root, signal, name: template }) {
  const [path, title] = [inApi(templateAddress(template)), `Create from ${template}`];
  setTitle(title);
  /** @type {Schema} */
  const schema = await withRetries(signal, () => call("GET", `${path}/schema`, { signal }));
  const name = new ValueField("name", NAME, true);
  const team = new ValueField("Team", { type: "string", default: session.caller?.team }, false);
  const parameters = Object.entries(schema.properties ?? {}).map(([key, property]) => ({
    key,
    field: new ValueField(key, property, schema.required?.includes(key) ?? false),
  }));

  /** @param {Fault[]} faults */
  const onFaults = (faults) => {
    /** @param {string} path */
    const at = (path) => faults.filter((fault) => fault.path.replace(/\[\d+\]$/, "") === path);
    name.mark(at("name"));
    for (const { key, field } of parameters) field.mark(at(`values.${key}`));
  };
  const review = new Review({ onFaults });
  const fields = h(
    "div",
    { class: "stack padded" },
    schema.description && h("p", {}, schema.description),
    name.element,
    session.isAdmin && team.element,
    parameters.map(({ field }) => field.element),
  );
  const footer = h("footer", {}, h("span"), h("button", { class: "solid" }, "Plan"));
  const form = h("form", { class: "card", oninput: () => review.reset() }, fields, footer);
  form.onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(parameters.map(({ key, field }) => [key, field.value]));
    const [body, asTeam] = [JSON.stringify({ name: name.value, values }), String(team.value ?? "")];
    review.plan((query) => call("POST", `${path}/instantiate`, { query: { ...query, asTeam }, body }));
  };
  const above = link("templates", "Templates");
  show(root, heading(title, { above }), h("div", { class: "halves" }, form, review.element));
}
