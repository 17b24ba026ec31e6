// All jobs, newest first.

/** @import { Job, Page, Visit } from "../types" */
import { inApi, remember } from "../lib/address.js";
import { call } from "../lib/api.js";
import { h, patch, show } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { Poller } from "../lib/poll.js";
import { isLive } from "../model/object.js";
import { setTitle } from "../parts/frame.js";
import { jobTable } from "../parts/job-table.js";
import { chips, empty, heading, loading, pager } from "../parts/layout.js";

const PAGE_SIZE = 50;
/** @type {[string, string][]} */
const STATES = ["", "queued", "running", "failed", "cancelled", "succeeded"].map((it) => [
  it,
  capitalised(it || "all"),
]);

/** @param {Visit} visit */
export async function jobsView({ root, signal, query }) {
  setTitle("Jobs");
  const poller = new Poller(signal);
  const chosen = { state: query.get("state") ?? "", kind: query.get("kind") ?? "", name: query.get("name") ?? "" };
  /**
   * Those of all pages up to this one.
   * @type {string[]}
   */
  let cursors = [];

  /** @param {string[]} reached */
  const turnTo = (reached) => {
    cursors = reached;
    poller.hurry();
  };
  /** @param {Partial<typeof chosen>} change */
  const choose = (change) => {
    remember(Object.assign(chosen, change));
    drawFilters();
    turnTo([]);
  };
  const placeholder = "Exact name of a cluster or mesh";
  const search = h("input", { type: "search", "aria-label": placeholder, placeholder, value: chosen.name });
  search.oninput = () => choose({ name: search.value.trim(), kind: "" });
  const [filters, list] = [h("div"), h("div", {}, loading())];
  const drawFilters = () =>
    patch(
      filters,
      chips("State", STATES, chosen.state, (state) => choose({ state })),
    );
  drawFilters();
  show(root, heading("Jobs"), h("div", { class: "card" }, h("header", {}, filters, search), list));

  await poller.run(async () => {
    const reached = cursors;
    const asked = { ...chosen, limit: PAGE_SIZE, cursor: reached.at(-1) };
    /** @type {Page<Job>} */
    const { items, nextCursor } = await call("GET", inApi("jobs"), { query: asked, signal });
    const previous = reached.length > 0 && (() => turnTo(reached.slice(0, -1)));
    const next = nextCursor !== undefined && (() => turnTo([...reached, nextCursor]));
    if (items.length || previous) patch(list, jobTable(items), pager(`Page ${reached.length + 1}`, previous, next));
    else if (chosen.state || chosen.name) patch(list, empty("No jobs match"));
    else patch(list, empty("No jobs yet", "Each change to a cluster or a mesh starts one."));
    return items.some(isLive) ? 2000 : 5000;
  });
}
