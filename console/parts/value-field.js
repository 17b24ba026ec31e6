// A form's field for one value, drawn from its JSON Schema. The service validates the value.

/** @import { Fault, Schema } from "../types" */
import { h, show } from "../lib/dom.js";
import { capitalised, plain } from "../lib/format.js";

let fields = 0;

export class ValueField {
  #control;
  #schema;
  #isRequired;
  #initial;
  #faults = h("p", { class: "small bad", id: `faults-${++fields}` });

  /**
   * @param {string} name
   * @param {Schema} schema
   * @param {boolean} isRequired
   */
  constructor(name, schema, isRequired) {
    this.#schema = schema;
    this.#isRequired = isRequired;
    this.#control = control(schema);
    this.#initial = JSON.stringify(this.#entered());
    const hint = h("p", { class: "small muted", id: `hint-${fields}` }, hints(schema).join(" "));
    this.#control.id = `field-${fields}`;
    this.#control.required = isRequired && schema.type !== "boolean";
    this.#control.setAttribute("aria-describedby", `${hint.id} ${this.#faults.id}`);
    const label = h("label", { for: this.#control.id }, schema.title ?? name);
    this.element = h("div", { class: "field" }, label, this.#control, hint, this.#faults);
  }

  /** Undefined while the default is left as it is. */
  get value() {
    const entered = this.#entered();
    return this.#isRequired || JSON.stringify(entered) !== this.#initial ? entered : undefined;
  }

  /** @param {Fault[]} faults */
  mark(faults) {
    this.#control.setAttribute("aria-invalid", String(faults.length > 0));
    show(this.#faults, faults.map((fault) => capitalised(fault.message)).join(". "));
  }

  #entered() {
    const [control, { type, enum: choices }] = [this.#control, this.#schema];
    const { value } = control;
    if (choices) return value === "" ? undefined : choices[Number(value)];
    if (type === "boolean") return control.matches(":checked");
    if (type === "array") return value.split("\n").flatMap((line) => line.trim() || []);
    if (type === "string") return value;
    return value === "" ? undefined : Number(value);
  }
}

/** @param {Schema} schema */
function control({ type, enum: choices, default: preset, minimum, maximum }) {
  if (choices) {
    const options = choices.map((choice, value) => h("option", { value, selected: choice === preset }, plain(choice)));
    return h("select", {}, preset === undefined && h("option", { value: "" }, "Choose…"), options);
  }
  if (type === "boolean") return h("input", { type: "checkbox", checked: preset === true });
  if (type === "array") return h("textarea", { rows: 3 }, Array.isArray(preset) && preset.join("\n"));
  const value = preset === undefined ? null : String(preset);
  if (type === "string") return h("input", { value, autocomplete: "off", spellcheck: "false" });
  return h("input", { type: "number", value, min: minimum, max: maximum, step: type === "integer" ? 1 : "any" });
}

/** @param {Schema} schema */
function hints({ type, description, minimum, maximum, items }) {
  return [
    description,
    minimum !== undefined && `At least ${minimum}.`,
    maximum !== undefined && `At most ${maximum}.`,
    type === "array" && "One on each line.",
    items?.enum && `Any of: ${items.enum.join(", ")}.`,
  ].filter(Boolean);
}
