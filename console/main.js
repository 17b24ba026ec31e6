// The console's shell: signs in, and shows the view that the address names.

/** @import { Caller, Kind, Visit } from "./types" */
import { inApi, PLURAL } from "./lib/address.js";
import { ApiError, call, service } from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { capitalised } from "./lib/format.js";
import { withRetries } from "./lib/poll.js";
import { session } from "./lib/session.js";
import { addTopBar, setTitle } from "./parts/frame.js";
import { button, empty, heading, link, loading, muted } from "./parts/layout.js";
import { refusal } from "./parts/status.js";
import { deleteView } from "./views/delete.js";
import { applyView, editView } from "./views/edit.js";
import { instantiateView } from "./views/instantiate.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { objectView } from "./views/object.js";
import { objectsView } from "./views/objects.js";
import { signInView } from "./views/sign-in.js";
import { templatesView } from "./views/templates.js";

const SECTIONS = ["clusters", "meshes", "jobs", "templates"];

/**
 * By address, with `*` for a name or an id.
 * @type {Map<string, (visit: Visit) => unknown>}
 */
const VIEWS = new Map([
  ["jobs", jobsView],
  ["jobs/*", jobView],
  ["templates", templatesView],
  ["templates/*", instantiateView],
  ["apply", applyView],
]);
for (const kind of /** @type {Kind[]} */ (Object.keys(PLURAL))) {
  VIEWS.set(PLURAL[kind], (visit) => objectsView(kind, visit));
  VIEWS.set(`${PLURAL[kind]}/*`, (visit) => objectView(kind, visit));
  VIEWS.set(`${PLURAL[kind]}/*/edit`, (visit) => editView(kind, visit));
  VIEWS.set(`${PLURAL[kind]}/*/delete`, (visit) => deleteView(kind, visit));
}

const main = h("main", { tabindex: -1 });
const navigation = h("nav", { "aria-label": "Sections" });
const account = h("div", { class: "row" });
const outage = h("div", { class: "outage", role: "status" });
let leaving = new AbortController();

/** @param {string} [reason] Why the user has to sign in again. */
async function render(reason) {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split("?");
  const [section = "", name, ...rest] = (path || "clusters").split("/");
  const view = VIEWS.get([section, ...(name ? ["*"] : []), ...rest].join("/")) ?? missingView;
  const root = h("div", { class: "stack" }, loading());
  show(main, root);
  try {
    const { token } = session;
    if (token && !session.caller) {
      /** @type {Caller} */
      const caller = await withRetries(signal, () => call("GET", inApi("whoami"), { signal }));
      session.begin(token, caller);
    }
    drawTopBar(section);
    if (session.caller) await view({ root, signal, name: name ?? "", query: new URLSearchParams(search) });
    else signInView(root, reason, navigate);
  } catch (error) {
    if (!signal.aborted) failureView(root, error);
  }
}

function navigate() {
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  render();
}

/** @param {string} current */
function drawTopBar(current) {
  const { caller } = session;
  const sections = SECTIONS.map((name) =>
    link(name, capitalised(name), { "aria-current": name === current && "page" }),
  );
  show(navigation, caller && sections, h("a", { href: "docs" }, "API"));
  const who = caller && h("span", { class: "who" }, caller.actor, muted(` · ${caller.role} in ${caller.team}`));
  show(account, who, caller && button("Sign out", signOut));
}

/** Reloading also forgets drafts, and all that was read. */
function signOut() {
  session.end();
  location.reload();
}

/** @param {Visit} visit */
function missingView({ root }) {
  setTitle("Not found");
  show(root, heading("Not found"), empty("The console has no such page", link("clusters", "Go to the clusters")));
}

/**
 * @param {HTMLElement} root
 * @param {unknown} error
 */
function failureView(root, error) {
  const title = error instanceof ApiError && error.status === 404 ? "Not found" : "Something went wrong";
  setTitle(title);
  const ways = [button("Try again", navigate), !session.caller && button("Sign out", signOut)];
  show(root, heading(title, { actions: ways }));
  root.append(refusal("This page cannot be shown", error));
}

service.addEventListener("answering", () => show(outage));
service.addEventListener("silent", () => {
  if (!outage.hasChildNodes()) show(outage, "The service is not answering. What you see may be out of date.");
});
service.addEventListener("refused", () => {
  session.end();
  render("Your token has expired or was revoked.");
});
addEventListener("hashchange", navigate);
document.body.append(outage, main);
addTopBar(main, navigation, account);
render();
