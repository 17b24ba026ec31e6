// One cluster or mesh.

/** @import { Job, Kind, Managed, Page, Receipt, Resource, Visit } from "../types" */
import { go, inApi, jobAddress, objectAddress, PLURAL } from "../lib/address.js";
import { all, call, nullIfAbsent } from "../lib/api.js";
import { h, patch, show } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { Poller } from "../lib/poll.js";
import { session } from "../lib/session.js";
import { isLive } from "../model/object.js";
import { topology } from "../model/topology.js";
import { Actions } from "../parts/actions.js";
import { setTitle } from "../parts/frame.js";
import { jobTable } from "../parts/job-table.js";
import { button, card, empty, heading, link, loading } from "../parts/layout.js";
import { meshPicture } from "../parts/mesh-picture.js";
import * as cards from "../parts/object-cards.js";
import { badge } from "../parts/status.js";

const RECENT_JOBS = 5;

/**
 * @param {Kind} kind
 * @param {Visit} visit
 */
export async function objectView(kind, { root, signal, name }) {
  setTitle(`${kind} ${name}`);
  const address = objectAddress(kind, name);
  const [actions, poller] = [new Actions(), new Poller(signal)];
  const [head, body] = [h("div"), h("div", { class: "stack" }, loading())];
  const above = () => link(PLURAL[kind], capitalised(PLURAL[kind]));
  const allJobs = () => link(`jobs?${new URLSearchParams({ kind, name })}`, "All its jobs");
  show(root, head, actions.outcome, body);

  /** @type {(label: string, action: string) => HTMLElement} */
  const actionButton = (label, action) => {
    const act = async () => {
      /** @type {Receipt} */
      const { job } = await call("POST", inApi(`${address}/${action}`));
      if (job && action === "repair" && !signal.aborted) go(jobAddress(job.id));
      poller.hurry();
    };
    return button(label, () => actions.run(`“${label}” did not work`, act));
  };

  /** @param {Managed} object */
  const offers = ({ spec, status }) => {
    if (status.deletedAt) {
      const mayTakeBack = session.mayWrite && !isLive(status.job);
      return mayTakeBack ? [link(`${address}/edit`, "Undo the delete", { class: "button" })] : [];
    }
    if (!session.mayWrite) return [link(`${address}/edit`, "Plan a change", { class: "button" })];
    return [
      spec.ttl && actionButton(`Extend to ${spec.ttl}`, "extend"),
      !isLive(status.job) && actionButton("Check drift", "drift-check"),
      status.drift.length > 0 && actionButton("Repair", "repair"),
      link(`${address}/delete`, "Delete", { class: "button danger" }),
      link(`${address}/edit`, "Edit", { class: "button solid" }),
    ];
  };

  await poller.run(async () => {
    const loaded = await load(kind, name, signal).catch(nullIfAbsent);
    if (!loaded) {
      patch(head, heading(name, { above: above() }));
      patch(body, empty(`There is no ${kind.toLowerCase()} of this name`, "It may have been deleted. ", allJobs()));
      return 10_000;
    }
    const { object, resources, jobs, clusters } = loaded;
    patch(head, heading(name, { above: above(), beside: badge(object.status.phase), actions: offers(object) }));
    const wide = [
      kind === "Mesh" && card("Members and links", meshPicture(topology(object, clusters, resources))),
      cards.drift(object),
      card("Recent jobs", jobTable(jobs), allJobs()),
      cards.values("Outputs", object.status.outputs),
      cards.values("Chosen by the service", object.status.resolved),
      cards.resources(resources),
    ];
    const narrow = [cards.conditions(object), cards.annotations(object), cards.spec(object)];
    const columns = [wide, narrow].map((column) => h("div", { class: "stack" }, column));
    patch(body, cards.notices(object, jobs), cards.summary(object), h("div", { class: "columns" }, columns));
    return (jobs.some(isLive) ? 1500 : 5000) + 200 * clusters.length;
  });
}

/**
 * @param {Kind} kind
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function load(kind, name, signal) {
  /** @type {(kind: Kind, name: string) => Promise<Managed>} */
  const read = (kind, name) => call("GET", inApi(objectAddress(kind, name)), { signal });
  const object = await read(kind, name);
  const members = Object.keys(object.spec.members ?? {});
  /** @type {[Resource[], Page<Job>, (Managed | null)[]]} */
  const [resources, jobs, clusters] = await Promise.all([
    all(inApi(`${objectAddress(kind, name)}/resources`), signal),
    call("GET", inApi("jobs"), { query: { kind, name, limit: RECENT_JOBS }, signal }),
    Promise.all(members.map((member) => read("Cluster", member).catch(nullIfAbsent))),
  ]);
  // An earlier object may have had the same name.
  const own = jobs.items.filter((job) => job.objectUid === object.metadata.uid);
  return { object, resources, jobs: own, clusters: clusters.filter((cluster) => cluster !== null) };
}
