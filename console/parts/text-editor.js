// A text area for YAML, with line numbers. It leaves Tab alone, so the keyboard can always get out.

/** @import { Fault } from "../types" */
import { h, patch } from "../lib/dom.js";

export class TextEditor {
  #area = h("textarea", { "aria-label": "Document", spellcheck: "false", autocapitalize: "off", wrap: "off" });
  #gutter = h("div", { class: "gutter", "aria-hidden": "true" });
  element = h("div", { class: "editor" }, this.#gutter, this.#area);

  /** @param {{ onEdit: () => void, onSubmit: () => void }} hooks */
  constructor({ onEdit, onSubmit }) {
    this.#area.oninput = () => {
      this.mark([]);
      onEdit();
    };
    this.#area.onscroll = () => this.#gutter.scrollTo(0, this.#area.scrollTop);
    this.#area.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      if (event.ctrlKey || event.metaKey) onSubmit();
      // Unlike setRangeText, this command can be undone.
      else if (!document.execCommand("insertText", false, `\n${this.#indentation()}`)) return;
      event.preventDefault();
    };
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.#area.setSelectionRange(0, 0);
    this.mark([]);
  }

  /** @param {Fault[]} faults */
  mark(faults) {
    /** @param {number} line */
    const number = (line) => h("div", { class: faults.some((fault) => fault.line === line) && "faulty" }, line);
    patch(this.#gutter, ...this.text.split("\n").map((_, index) => number(index + 1)));
  }

  /**
   * Both count from 1.
   * @param {number} line
   * @param {number} column
   */
  goTo(line, column) {
    const above = this.text.split("\n").slice(0, line - 1);
    const offset = above.reduce((sum, text) => sum + text.length + 1, column - 1);
    this.#area.setSelectionRange(offset, offset);
    this.#area.focus();
    this.#area.scrollTop = (line - 5) * Number.parseFloat(getComputedStyle(this.#area).lineHeight);
  }

  #indentation() {
    const line = this.text.slice(0, this.#area.selectionStart).split("\n").at(-1) ?? "";
    return " ".repeat(line.search(/[^ ]|$/) + (line.endsWith(":") ? 2 : 0));
  }
}
