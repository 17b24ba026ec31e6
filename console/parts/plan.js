// What a write would do to one object.

/** @import { Change, Consequence, FieldChange, Receipt } from "../types" */
import { h } from "../lib/dom.js";
import { plain } from "../lib/format.js";
import { card, muted } from "./layout.js";
import { faultList, notice, warnings } from "./status.js";

const SIGNS = { create: "+", update: "~", replace: "±", delete: "−" };
/** @type {Record<string, string>} */
const OUTCOMES = {
  created: "will be created",
  updated: "will be updated",
  deleted: "will be deleted",
  restarted: "will get a new job",
  relabelled: "will get other labels or annotations",
  unchanged: "is unchanged",
};

/** @param {Receipt} receipt */
export function planOf({ kind, name, outcome = "", plan }) {
  const { document = [], changes = [], consequences = [], preflight = [] } = plan ?? {};
  const totals = Object.keys(SIGNS).flatMap((action) => {
    const { length } = changes.filter((change) => change.action === action);
    return length ? [`${length} to ${action}`] : [];
  });
  const body = h(
    "div",
    { class: "plan" },
    preflight.length > 0 && notice("bad", "Preflight failed", faultList(preflight)),
    warnings(plan?.warnings),
    consequences.map(consequenceOf),
    document.length > 0 && documentOf(document, outcome === "created"),
    changes.map(changeOf),
  );
  return card(
    `${kind} ${name} ${OUTCOMES[outcome] ?? outcome}`,
    body,
    muted(totals.join(", ") || "No resource changes"),
  );
}

/** @param {Change} change */
function changeOf({ resource, kind, stage, action, impact, reason, diff }) {
  const head = [
    h("span", { class: `sign ${action}`, role: "img", "aria-label": action }, SIGNS[action] ?? "?"),
    h("span", { class: "name" }, resource),
    muted(stage ? `${kind} · ${stage}` : kind),
    impactOf(impact),
    !!reason && muted(reason),
  ];
  if (!diff.length) return h("div", { class: "change-head" }, head);
  const open = action === "update" || action === "replace";
  return h("details", { open }, h("summary", { class: "change-head" }, head), fieldsOf(diff, action === "create"));
}

/** @param {Consequence} consequence */
const consequenceOf = ({ impact, message }) => h("p", { class: "consequence" }, message, " ", impactOf(impact));

/**
 * @param {FieldChange[]} diff
 * @param {boolean} isNew
 */
function documentOf(diff, isNew) {
  const head = h("summary", { class: "change-head" }, "The document");
  return h("details", { class: "document", open: !isNew }, head, fieldsOf(diff, isNew));
}

/** @param {Change["impact"]} impact */
const impactOf = (impact) =>
  impact !== "none" && h("span", { class: `badge ${impact === "destructive" ? "bad" : "warn"}` }, impact);

/**
 * @param {FieldChange[]} diff
 * @param {boolean} isNew
 */
function fieldsOf(diff, isNew) {
  const fields = diff.map(({ field, before, after }) => {
    const old = !isNew && [h("del", {}, plain(before)), " → "];
    return h("li", {}, muted(field, ": "), old, h("ins", {}, plain(after)));
  });
  return h("ul", { class: "diff" }, fields);
}
