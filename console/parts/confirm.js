// Asks before something that cannot be taken back.

/** @import { Child } from "../lib/dom.js" */
import { h } from "../lib/dom.js";
import { button } from "./layout.js";

/**
 * @param {object} question
 * @param {string} question.title
 * @param {Child} question.body
 * @param {string} question.action What the button that agrees says.
 * @param {string} [question.name] What must be typed to agree.
 * @returns {Promise<boolean>}
 */
export function confirmed({ title, body, action, name }) {
  const agree = h("button", { class: "danger solid", disabled: Boolean(name) }, action);
  const typed = h("input", { autocomplete: "off", spellcheck: "false" });
  typed.oninput = () => agree.toggleAttribute("disabled", typed.value.trim() !== name);
  const proof =
    name && h("label", { class: "field" }, h("span", {}, "Type ", h("code", {}, name), " to confirm"), typed);
  const back = button("Go back", () => dialog.close());
  const form = h(
    "form",
    { class: "stack" },
    h("h2", {}, title),
    body,
    proof,
    h("div", { class: "row end" }, back, agree),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close("agreed");
  };

  // The question is about the page behind it, so it goes with that page.
  const leave = () => dialog.close();
  addEventListener("hashchange", leave);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    };
  });
}
