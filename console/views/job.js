// One job, as it happens.

/** @import { Job, Step, Visit } from "../types" */
import { inApi, jobAddress, objectAddress } from "../lib/address.js";
import { call } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { h, patch, show } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { JobStream } from "../lib/job-stream.js";
import { Poller } from "../lib/poll.js";
import { session } from "../lib/session.js";
import { isLive } from "../model/object.js";
import { Actions } from "../parts/actions.js";
import { confirmed } from "../parts/confirm.js";
import { setTitle } from "../parts/frame.js";
import { elapsed, jobTitle, progressOf } from "../parts/job-table.js";
import { button, facts, heading, link, loading, muted } from "../parts/layout.js";
import { badge, cause, icon, moment, notice, warnings } from "../parts/status.js";
import { Timeline } from "../parts/timeline.js";

/** How long news is gathered before it is drawn, and how often bars grow without any. */
const [NEWS_DELAY, TICK] = [150, 1000];

/** @param {Visit} visit */
export async function jobView({ root, signal, name: id }) {
  setTitle("Job");
  const path = inApi(jobAddress(id));
  const [stream, poller, actions, timeline] = [
    new JobStream(path),
    new Poller(signal),
    new Actions(),
    new Timeline(draw),
  ];
  const [head, body] = [h("div"), h("div", { class: "stack" }, loading())];
  show(root, head, actions.outcome, body);

  const retry = () =>
    actions.run("The job was not retried", async () => {
      await call("POST", `${path}/retry`);
      poller.hurry();
    });
  const cancel = () =>
    actions.run("The job was not cancelled", async () => {
      const body = h(
        "p",
        {},
        "Cloud calls in progress will finish, and nothing is rolled back. You can retry it later.",
      );
      if (await confirmed({ title: "Cancel this job?", body, action: "Cancel the job" }))
        await call("POST", `${path}/cancel`);
    });

  /** @param {Job} job */
  const offer = (job) => {
    if (!session.mayWrite || job.state === "succeeded" || job.supersededBy) return null;
    return isLive(job) ? button("Cancel job", cancel, { class: "danger" }) : button("Retry", retry, { class: "solid" });
  };

  let [timer, due] = [0, Number.POSITIVE_INFINITY];
  /** @param {number} delay */
  function drawWithin(delay) {
    if (due <= performance.now() + delay) return;
    clearTimeout(timer);
    [timer, due] = [setTimeout(draw, delay), performance.now() + delay];
  }

  function draw() {
    clearTimeout(timer);
    due = Number.POSITIVE_INFINITY;
    const [job, steps] = [stream.job, [...stream.steps.values()]];
    if (!job || signal.aborted) return;
    setTitle(`${capitalised(job.state)}: ${jobTitle(job)}`);
    const beside = h("span", { role: "status", "aria-label": "Job state" }, badge(job.state));
    patch(head, heading(jobTitle(job), { above: link("jobs", "Jobs"), beside, actions: offer(job) }));
    patch(
      body,
      failure(job, steps),
      succession(job),
      warnings(job.warnings),
      summary(job, steps),
      timeline.draw(steps, now(), job.kind),
    );
    if (isLive(job)) drawWithin(TICK);
  }

  await poller.run(async () => {
    await stream.read(signal, () => drawWithin(NEWS_DELAY));
    const { job } = stream;
    if (job?.state === "succeeded") return null;
    // The stream of a live job ends when its replica stops. Someone may yet retry a job that has stopped.
    return !job || isLive(job) ? 500 : 5000;
  });
}

/**
 * A step's failure shows at once, though the job goes on until its other branches end.
 * @param {Job} job
 * @param {Step[]} steps
 */
function failure(job, steps) {
  const step = steps.find(({ name, state }) => (job.error ? name === job.error.step : state === "failed"));
  const error = job.error ?? step?.error;
  if (!error) return null;
  const advice = error.retryable
    ? "A retry may help."
    : "Correct the cause, in the cloud or in the spec, before a retry.";
  return notice("bad", step ? `The step ${step.name} failed` : "The job failed", cause(error), h("p", {}, advice));
}

/** @param {Job} job */
function succession({ supersededBy }) {
  if (!supersededBy) return null;
  return notice("idle", "A newer job took over", h("p", {}, link(jobAddress(supersededBy), "Follow that one")));
}

/**
 * @param {Job} job
 * @param {Step[]} steps
 */
function summary(job, steps) {
  const succeeded = steps.filter((step) => step.state === "succeeded").length;
  const values = {
    [job.kind]: link(objectAddress(job.kind, job.name), job.name),
    "Steps done": progressOf({ total: steps.length, succeeded }),
    Time: elapsed(job),
    Created: moment(job.createdAt),
    Team: job.team,
    Generation: job.generation,
    Id: h("code", {}, job.id),
  };
  return h(
    "section",
    { class: "card", "aria-label": "Summary" },
    facts(values, "across"),
    isLive(job) && underWay(steps),
  );
}

/**
 * In a long job these are far down the timeline. It is always one line, so that the page does not jump.
 * @param {Step[]} steps
 */
function underWay(steps) {
  const active = steps.filter(({ state }) => state === "running" || state === "waiting");
  const names = active.map(({ name, state, message }) => h("span", { title: message }, icon(state), name));
  return h("p", { class: "under-way" }, muted(`${active.length} under way`), names);
}
