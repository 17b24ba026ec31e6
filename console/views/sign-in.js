// Takes a pasted token.

import { inApi } from "../lib/address.js";
import { ApiError, call } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { Actions } from "../parts/actions.js";
import { setTitle } from "../parts/frame.js";
import { notice } from "../parts/status.js";

/**
 * @param {HTMLElement} root
 * @param {string | undefined} reason
 * @param {() => void} onSignedIn
 */
export function signInView(root, reason, onSignedIn) {
  setTitle("Sign in");
  const actions = new Actions();
  // Without a name, the field could not end up in an address even if the form were sent.
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const signIn = async () => {
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(token)) throw new ApiError(401, { detail: "a token has no spaces and no special characters" });
    session.begin(token, await call("GET", inApi("whoami"), { headers: { Authorization: `Bearer ${token}` } }));
    onSignedIn();
  };
  const form = h(
    "form",
    { class: "card stack sign-in" },
    h("h1", {}, "Sign in"),
    reason && notice("warn", reason),
    h("label", { class: "field" }, h("span", {}, "Token"), input),
    actions.outcome,
    h("button", { class: "solid" }, "Sign in"),
    h(
      "p",
      { class: "small muted" },
      ["Paste a token from your SSO, or one that an admin made with ", h("code", {}, "meshwright token create"), ". "],
      "It is kept in this tab only.",
    ),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    actions.run("You are not signed in", signIn);
  };
  show(root, form);
  input.focus();
}
