// The peer of steps.py: node graphile.mjs MODULES DATABASE_URL (throughput JOBS CONCURRENCY | latency JOBS)
// It prints its result as JSON.

import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const [modules, connectionString, mode, ...numbers] = process.argv.slice(2);
const [jobs, concurrency = 10] = numbers.map(Number);
const { Logger, makeWorkerUtils, run } = createRequire(`${modules}/`)("graphile-worker");

const options = { connectionString, logger: new Logger(() => () => {}), maxPoolSize: concurrency, concurrency };
const utils = await makeWorkerUtils(options);
const query = (text) => utils.withPgClient(async (client) => (await client.query(text)).rows[0]);
const now = () => (performance.timeOrigin + performance.now()) / 1000;
await utils.migrate();

async function throughput() {
  await query(`SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
    SELECT json_populate_record(null::graphile_worker.job_spec, '{"identifier": "empty", "payload": {}}')
    FROM generate_series(1, ${jobs})))`);
  await query("VACUUM ANALYZE");
  let began;
  let left = jobs;
  let allRan;
  const ran = new Promise((resolve) => (allRan = resolve));
  const empty = () => {
    began ??= now();
    if (--left === 0) allRan();
  };
  const runner = await run({ ...options, taskList: { empty } });
  await ran;
  while (await query("SELECT FROM graphile_worker.jobs LIMIT 1"));
  const seconds = now() - began;
  await runner.stop();
  return seconds;
}

async function latency() {
  let started;
  const runner = await run({ ...options, taskList: { empty: () => started(now()) } });
  const samples = [];
  while (samples.length < jobs) {
    await sleep(50);
    const start = new Promise((resolve) => (started = resolve));
    const sent = now();
    const { xid } = await query("SELECT pg_current_xact_id()::xid AS xid, (graphile_worker.add_job('empty')).id");
    const began = await start;
    const { at } = await query(`SELECT extract(epoch FROM pg_xact_commit_timestamp('${xid}'))::float8 AS at`);
    samples.push({ sent, accepted: at, began });
  }
  await runner.stop();
  return samples;
}

console.log(JSON.stringify(await { throughput, latency }[mode]()));
await utils.release();
