// The pieces that pages are laid out from.

/** @import { Attributes, Child } from "../lib/dom.js" */
import { inConsole } from "../lib/address.js";
import { h } from "../lib/dom.js";

/**
 * @param {string} address
 * @param {Child} text
 * @param {Attributes} [attributes]
 */
export const link = (address, text, attributes) => h("a", { href: inConsole(address), ...attributes }, text);

/**
 * It is keyed by its label, so that a refresh never turns the focused button into another.
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Attributes} [attributes]
 */
export const button = (label, onclick, attributes) =>
  h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/**
 * @param {string} title
 * @param {{ above?: Child, beside?: Child, actions?: Child }} [parts]
 */
export function heading(title, { above, beside, actions } = {}) {
  const name = h("div", { class: "row" }, h("h1", {}, title), beside);
  const start = h("div", {}, above && h("p", { class: "above" }, above), name);
  return h("div", { class: "heading" }, start, h("div", { class: "row" }, actions));
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [aside]
 */
export const card = (title, body, aside) =>
  h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), aside), body);

/**
 * @param {string[]} columns
 * @param {{ key?: string, cells: Child[] }[]} rows
 */
export function table(columns, rows) {
  const heads = columns.map((name) => h("th", { scope: "col" }, name));
  const body = rows.map(({ key, cells }) => h("tr", { "data-key": key }, ...cells.map((cell) => h("td", {}, cell))));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body)));
}

/**
 * Terms without a value are left out.
 * @param {Record<string, Child>} values
 * @param {"across" | "down"} direction
 */
export function facts(values, direction) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  const pairs = given.map(([term, value]) => h("div", { "data-key": term }, h("dt", {}, term), h("dd", {}, value)));
  return h("dl", { class: `facts ${direction}` }, pairs);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("p", {}, h("strong", {}, title)), h("p", {}, ...advice));

/** @param {string} [text] */
export const loading = (text = "Loading…") => h("p", { class: "loading", role: "status" }, text);

/** @param {string} text */
export const code = (text) => h("pre", { class: "code" }, text);

/**
 * Buttons of which one is pressed.
 * @template {string} Choice
 * @param {string} label
 * @param {[Choice, Child][]} choices
 * @param {string} chosen
 * @param {(choice: Choice) => void} choose
 */
export function chips(label, choices, chosen, choose) {
  const chip = (/** @type {[Choice, Child]} */ [choice, text]) =>
    h("button", { type: "button", "aria-pressed": String(choice === chosen), onclick: () => choose(choice) }, text);
  return h("div", { class: "chips", role: "group", "aria-label": label }, choices.map(chip));
}

/**
 * @param {string} position
 * @param {false | (() => void)} previous
 * @param {false | (() => void)} next
 */
export function pager(position, previous, next) {
  // A disabled button would drop the focus at either end of the list.
  /** @type {(label: string, turn: false | (() => void)) => HTMLElement} */
  const turner = (label, turn) => button(label, turn || (() => {}), { "aria-disabled": String(!turn) });
  const turners = (previous || next) && [turner("Previous", previous), turner("Next", next)];
  return h("div", { class: "pager" }, h("span", { class: "muted", role: "status" }, position), turners);
}
