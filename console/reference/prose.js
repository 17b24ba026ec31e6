// The little Markdown that descriptions use: paragraphs, lists, code and bold. Any other stays as it was written.

import { h } from "../lib/dom.js";
import { code } from "../parts/layout.js";

/** @param {string} [text] */
export function prose(text = "") {
  const parts = text.split(/^```.*\n([\s\S]*?)^```$/m);
  return parts.flatMap((part, index) => (index % 2 ? [code(part)] : part.split(/\n\s*\n/).flatMap(block)));
}

/**
 * @param {string} text
 * @returns {HTMLElement[]}
 */
function block(text) {
  const [lead = "", ...points] = text.trim().split(/^[-*] /m);
  const list = h("ul", {}, ...points.map((point) => h("li", {}, inline(point))));
  return [...(lead ? [h("p", {}, inline(lead))] : []), ...(points.length ? [list] : [])];
}

/** @param {string} text */
function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : h("strong", {}, part.slice(2, -2));
  });
}
