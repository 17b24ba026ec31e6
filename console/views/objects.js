// All clusters, or all meshes. The API cannot search by name or phase, so the whole list is read and sifted here.

/** @import { Kind, Managed, Visit } from "../types" */
import { inApi, jobAddress, objectAddress, PLURAL, remember } from "../lib/address.js";
import { all } from "../lib/api.js";
import { h, patch, show } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { Poller } from "../lib/poll.js";
import { session } from "../lib/session.js";
import { expiryOf, isLive, labelsOf, whereabouts } from "../model/object.js";
import { setTitle } from "../parts/frame.js";
import { chips, empty, heading, link, loading, muted, pager, table } from "../parts/layout.js";
import { badge, driftSummary, expirySummary, moment } from "../parts/status.js";

const PAGE_SIZE = 50;

/** @type {Record<string, (object: Managed) => boolean>} */
const FILTERS = {
  all: () => true,
  ready: ({ status }) => status.phase === "Ready",
  working: ({ status }) => isLive(status.job),
  failed: ({ status }) => status.phase === "Failed",
  drifted: ({ status }) => status.drift.length > 0,
  expiring: (object) => Boolean(expiryOf(object)),
};

/**
 * @param {Kind} kind
 * @param {Visit} visit
 */
export async function objectsView(kind, { root, signal, query }) {
  const plural = PLURAL[kind];
  setTitle(capitalised(plural));
  /** @type {Managed[] | undefined} */
  let objects;
  const chosen = { q: query.get("q") ?? "", show: query.get("show") ?? "", skip: Number(query.get("skip")) || 0 };

  /** @param {Partial<typeof chosen>} change */
  const choose = (change) => {
    remember(Object.assign(chosen, { skip: 0 }, change));
    draw();
  };
  const placeholder = "Name, team, region or label";
  const search = h("input", { type: "search", "aria-label": `Search ${plural}`, placeholder, value: chosen.q });
  search.oninput = () => choose({ q: search.value });
  const [filters, list] = [h("div"), h("div", {}, loading())];

  function draw() {
    if (!objects) return;
    const found = objects.filter(matcher(chosen.q));
    /** @type {[string, (string | Node)[]][]} */
    const counts = Object.entries(FILTERS).map(([name, holds]) => [
      name,
      [`${capitalised(name)} `, muted(found.filter(holds).length)],
    ]);
    patch(
      filters,
      chips("State", counts, chosen.show || "all", (show) => choose({ show })),
    );

    const kept = found.filter(FILTERS[chosen.show] ?? Boolean);
    if (!kept.length) return patch(list, objects.length ? empty(`No ${plural} match`) : noneYet(plural));
    const first = Math.min(Math.max(chosen.skip, 0), Math.floor((kept.length - 1) / PAGE_SIZE) * PAGE_SIZE);
    const page = kept.slice(first, first + PAGE_SIZE);
    const end = first + page.length;
    const previous = first > 0 && (() => choose({ skip: first - PAGE_SIZE }));
    const next = end < kept.length && (() => choose({ skip: end }));
    patch(list, objectTable(kind, page), pager(`${first + 1}–${end} of ${kept.length}`, previous, next));
  }

  const actions = session.mayWrite && [
    link("apply", "Apply YAML", { class: "button" }),
    link("templates", "Create from a template", { class: "button solid" }),
  ];
  show(
    root,
    heading(capitalised(plural), { actions }),
    h("div", { class: "card" }, h("header", {}, filters, search), list),
  );
  await new Poller(signal).run(async () => {
    objects = await all(inApi(plural), signal);
    draw();
    // A long list costs the service more, so it is read less often.
    return 3000 + 15 * objects.length;
  });
}

/**
 * Every word must occur.
 * @param {string} search
 * @returns {(object: Managed) => boolean}
 */
function matcher(search) {
  const words = search.toLowerCase().split(/\s+/);
  return (object) => {
    const { metadata, spec, status } = object;
    const text = [metadata.name, metadata.team, whereabouts(object), spec.version, status.mesh, ...labelsOf(object)];
    return words.every((word) => text.some((part) => part?.toLowerCase().includes(word)));
  };
}

/** @param {string} plural */
function noneYet(plural) {
  const ways = ["Start ", link("templates", "from a template"), ", or ", link("apply", "apply a document"), "."];
  return empty(`No ${plural} yet`, session.mayWrite ? ways : "Those that your team makes will appear here.");
}

/**
 * @param {Kind} kind
 * @param {Managed[]} objects
 */
function objectTable(kind, objects) {
  /** @type {[string | false, (object: Managed) => Node | string | undefined][]} */
  const columns = [
    ["Name", ({ metadata }) => link(objectAddress(kind, metadata.name), metadata.name, { class: "name" })],
    ["Phase", ({ status }) => link(jobAddress(status.job.id), badge(status.phase), { title: "Open its job" })],
    [kind === "Mesh" ? "Members" : "Location", (object) => h("p", { class: "one-line" }, whereabouts(object))],
    [kind === "Mesh" ? "Istio" : "Version", ({ spec }) => spec.version],
    [kind === "Cluster" && "Mesh", ({ status: { mesh } }) => mesh && link(objectAddress("Mesh", mesh), mesh)],
    [session.isAdmin && "Team", ({ metadata }) => metadata.team],
    ["Drift", driftSummary],
    ["Expires", expirySummary],
    ["Changed", ({ status }) => muted(moment(status.updatedAt))],
  ];
  const shown = columns.filter(([title]) => title);
  const rows = objects.map((object) => ({ key: object.metadata.name, cells: shown.map(([, cell]) => cell(object)) }));
  return table(
    shown.map(([title]) => String(title)),
    rows,
  );
}
