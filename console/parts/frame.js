// What surrounds every page, of the console and of the reference.

/** @import { Child } from "../lib/dom.js" */
import { h } from "../lib/dom.js";

const THEME_KEY = "meshwright-theme";
const THEMES = { system: "System", light: "Light", dark: "Dark" };

/**
 * Puts the top bar on the page, and has `/` go to the page's search field.
 * @param {HTMLElement} main What "Skip to content" leads to.
 * @param {Child} navigation
 * @param {Child} [account]
 */
export function addTopBar(main, navigation, account) {
  const skip = h("button", { type: "button", class: "skip", onclick: () => main.focus() }, "Skip to content");
  const brand = h("a", { class: "brand", href: "./#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Meshwright");
  const end = h("div", { class: "row top-end" }, account, themeChoice());
  document.body.prepend(h("header", { class: "top" }, skip, brand, navigation, end));

  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    const search = document.querySelector("input[type=search]");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey || !(search instanceof HTMLElement)) return;
    event.preventDefault();
    search.focus();
  });
}

function themeChoice() {
  const stored = localStorage.getItem(THEME_KEY) ?? "system";
  document.documentElement.dataset.theme = stored;
  const options = Object.entries(THEMES).map(([value, name]) =>
    h("option", { value, selected: value === stored }, name),
  );
  const choice = h("select", { "aria-label": "Colours" }, options);
  choice.onchange = () => {
    document.documentElement.dataset.theme = choice.value;
    localStorage.setItem(THEME_KEY, choice.value);
  };
  return choice;
}

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · Meshwright`;
}
