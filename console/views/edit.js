// Editing documents: a stored object's, or any that are pasted.

/** @import { Child } from "../lib/dom.js" */
/** @import { Fault, Kind, Visit } from "../types" */
import { inApi, objectAddress } from "../lib/address.js";
import { arrival, call, request } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { withRetries } from "../lib/poll.js";
import { parseExactly, toYaml } from "../lib/yaml.js";
import { documentOf } from "../model/object.js";
import { Actions } from "../parts/actions.js";
import { setTitle } from "../parts/frame.js";
import { button, heading, link, muted } from "../parts/layout.js";
import { Review } from "../parts/review.js";
import { TextEditor } from "../parts/text-editor.js";

/** @typedef {{ text: string, etag?: string | null }} Draft `etag` names the version that it was made from. */

const STARTER = `# One document or several, with --- between them. The API reference has every field.
apiVersion: meshwright/v1
kind: Cluster
metadata:
  name: example
spec:
  version: "1.35"
  eks:
    region: eu-west-1
    managedNodeGroups:
      main:
        instanceTypes: [m6i.large]
        size: {min: 1, max: 3}
`;

/**
 * Edits that were not applied, by path. They outlast a look at another page, and signing in again.
 * @type {Map<string, Draft>}
 */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

/**
 * @param {Kind} kind
 * @param {Visit} visit
 */
export async function editView(kind, { root, signal, name }) {
  const address = objectAddress(kind, name);
  const latest = async () => {
    const response = await request("GET", inApi(address), { signal });
    const object = parseExactly(await arrival(response.text()));
    return { text: toYaml(documentOf(object)), etag: response.headers.get("ETag") };
  };
  const title = `Edit ${kind.toLowerCase()} ${name}`;
  const first = await withRetries(signal, latest);
  edit(root, { title, above: link(address, `${kind} ${name}`), method: "PUT", path: inApi(address), first, latest });
}

/** @param {Visit} visit */
export async function applyView({ root }) {
  const first = { text: STARTER };
  edit(root, { title: "Apply YAML", method: "POST", path: inApi("apply"), first, latest: async () => first });
}

/**
 * @param {HTMLElement} root
 * @param {{ title: string, above?: Child, method: string, path: string, first: Draft, latest: () => Promise<Draft> }} _
 */
function edit(root, { title, above, method, path, first, latest }) {
  setTitle(title);
  let base = drafts.get(path) ?? first;
  const actions = new Actions();
  const state = muted(drafts.has(path) && "Your earlier edits are back.");

  const plan = () => {
    const body = editor.text;
    const headers = { "Content-Type": "application/yaml", ...(base.etag && { "If-Match": base.etag }) };
    review.plan((query) => call(method, path, { query, body, headers }));
  };
  const onEdit = () => {
    drafts.set(path, { text: editor.text, etag: base.etag });
    review.reset();
  };
  const startAgain = async () => {
    base = await latest();
    editor.text = base.text;
    drafts.delete(path);
    show(state);
    review.reset();
  };
  /** @param {Fault} fault */
  const placeOf = ({ line, column }) =>
    line && [button(`Line ${line}`, () => editor.goTo(line, column ?? 1), { class: "inline" }), " "];

  /** @type {TextEditor} */
  const editor = new TextEditor({ onEdit, onSubmit: plan });
  const review = new Review({
    placeOf,
    onFaults: (faults) => editor.mark(faults),
    onApplied: () => drafts.delete(path),
  });
  editor.text = base.text;
  const buttons = [
    button("Start again", () => actions.run("The latest version cannot be read", startAgain)),
    button("Plan", plan, { class: "solid", title: "Ctrl+Enter" }),
  ];
  const left = h("div", { class: "card" }, editor.element, h("footer", {}, state, h("div", { class: "row" }, buttons)));
  show(root, heading(title, { above }), actions.outcome, h("div", { class: "halves" }, left, review.element));
}
