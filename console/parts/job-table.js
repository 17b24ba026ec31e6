// Jobs as rows.

/** @import { Job } from "../types" */
import { jobAddress } from "../lib/address.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { capitalised, duration } from "../lib/format.js";
import { link, muted, table } from "./layout.js";
import { badge, moment } from "./status.js";

/** @param {Job} job */
export const jobTitle = (job) => `${capitalised(job.action.replace("-", " "))} ${job.kind.toLowerCase()} ${job.name}`;

/** @param {Job} job */
export const elapsed = (job) =>
  duration((job.finishedAt ? Date.parse(job.finishedAt) : now()) - Date.parse(job.createdAt));

/** @param {{ total: number, succeeded: number }} progress */
export function progressOf({ total, succeeded }) {
  const bar = h("progress", { max: Math.max(total, 1), value: succeeded, "aria-hidden": "true" });
  return h("span", { class: "progress" }, bar, `${succeeded} of ${total}`);
}

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  const rows = jobs.map((job) => {
    const cause = job.error && h("p", { class: "small muted one-line" }, job.error.message);
    const name = [link(jobAddress(job.id), jobTitle(job), { class: "name" }), cause];
    const cells = [name, badge(job.state), progressOf(job.progress), moment(job.createdAt), muted(elapsed(job))];
    return { key: job.id, cells };
  });
  return table(["Job", "State", "Steps", "Created", "Time"], rows);
}
