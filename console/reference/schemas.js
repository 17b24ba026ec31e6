// Schemas as lists of fields, which unfold into the fields of their own.

/** @import { OpenApi, Schema } from "../types" */
import { h } from "../lib/dom.js";
import { plain } from "../lib/format.js";
import { prose } from "./prose.js";

/** @param {Schema} schema */
const nameOf = (schema) => schema.$ref?.split("/").at(-1);

/** @param {Schema} schema */
const choicesOf = (schema) => (schema.oneOf ?? schema.anyOf ?? []).filter((choice) => choice.type !== "null");

/**
 * What a list or a map holds.
 * @param {Schema} schema
 */
const innerOf = ({ items, additionalProperties: values }) => items ?? (typeof values === "object" ? values : undefined);

export class Schemas {
  #all;

  /** @param {OpenApi} api */
  constructor(api) {
    this.#all = new Map(Object.entries(api.components.schemas));
  }

  /**
   * Follows references, joins `allOf`, and sees through "this or null". What is said closest to the field wins.
   * @param {Schema} schema
   * @returns {Schema}
   */
  resolve(schema) {
    const { $ref, allOf, oneOf, anyOf, ...own } = schema;
    if ($ref) return { ...this.resolve(this.#all.get(nameOf(schema) ?? "") ?? {}), ...own };
    const [only, ...others] = choicesOf(schema);
    if (only && !others.length) return { ...this.resolve(only), ...own };
    if (!allOf) return schema;
    const parts = allOf.map((part) => this.resolve(part));
    const properties = Object.assign({}, ...parts.map((part) => part.properties));
    return { type: "object", properties, required: parts.flatMap((part) => part.required ?? []), ...own };
  }

  /**
   * Such as "list of Step", with links to the schemas that it names.
   * @param {Schema} schema
   * @returns {(Node | string)[]}
   */
  type(schema) {
    const [name, choices, inner] = [nameOf(schema), choicesOf(schema), innerOf(schema)];
    if (name) return [h("a", { href: `#schema/${name}` }, name)];
    if (choices.length) return choices.flatMap((choice, index) => [index ? " or " : "", ...this.type(choice)]);
    if (inner) return [schema.items ? "list of " : "map of ", ...this.type(inner)];
    const types = [schema.type ?? (schema.allOf ? "object" : "any")].flat().filter((type) => type !== "null");
    return [schema.format === "date-time" ? "time" : types.join(" or ")];
  }

  /**
   * One field or parameter.
   * @param {string} name
   * @param {Schema} schema
   * @param {string[]} remarks
   */
  field(name, schema, remarks) {
    const resolved = this.resolve(schema);
    const notes = remarks.map((remark) => h("span", { class: `remark ${remark}` }, remark));
    const head = h(
      "p",
      { class: "row" },
      h("code", { class: "name" }, name),
      h("span", { class: "muted" }, this.type(schema)),
      notes,
    );
    const below = h("details", {}, h("summary", {}, "Fields"));
    // Drawn when first opened, as all the fields of a cluster would be thousands of elements.
    below.addEventListener("toggle", () => below.append(this.fields(schema) ?? ""), { once: true });
    return h(
      "li",
      {},
      head,
      prose(resolved.description),
      this.limits(resolved),
      this.#shape(schema).properties && below,
    );
  }

  /**
   * The fields of an object, or of the objects that a list or a map holds.
   * @param {Schema} schema
   * @returns {HTMLElement | undefined}
   */
  fields(schema) {
    const { properties, required = [] } = this.#shape(schema);
    const entries = Object.entries(properties ?? {});
    const items = entries.map(([name, field]) => this.field(name, field, required.includes(name) ? ["required"] : []));
    return properties && h("ul", { class: "fields" }, items);
  }

  /** @param {Schema} resolved */
  limits(resolved) {
    const { minimum, maximum, maxItems, pattern, example, examples = [example] } = resolved;
    const choices = resolved.enum ?? choicesOf(resolved).flatMap((choice) => choice.enum ?? []);
    const limits = {
      "One of": choices,
      Default: [resolved.default],
      "At least": [minimum],
      "At most": [maximum ?? maxItems],
      Pattern: [pattern],
      Example: choices.length ? [] : examples.filter((value) => typeof value !== "object").slice(0, 1),
    };
    const shown = Object.entries(limits).flatMap(([term, values]) => {
      const given = values.filter((value) => value !== undefined).map((value) => h("code", {}, plain(value)));
      return given.length ? [h("span", { class: "row" }, term, given)] : [];
    });
    return shown.length > 0 && h("p", { class: "row small muted limits" }, shown);
  }

  /**
   * @param {Schema} schema
   * @returns {Schema}
   */
  #shape(schema) {
    const resolved = this.resolve(schema);
    const inner = innerOf(resolved);
    return resolved.properties || !inner ? resolved : this.#shape(inner);
  }
}
