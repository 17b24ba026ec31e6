"""The engine's own cost, against graphile-worker on the same PostgreSQL.

An empty step is the inspection of an inventory entry that has nothing to look at. The real planner makes such steps
for a drift check, and they are claimed, run and recorded like any other.
"""

import http.client
import json
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlsplit

from bench.meter import metered
from bench.report import Figure, at_most
from bench.rig import Rig, seconds, serve
from devtools.daemon import local_environment
from devtools.paths import NODE, NODE_PACKAGES
from harness import specs
from harness.api import expect, path_of
from harness.stack import Stack

_JOBS = 200
_STEPS_PER_JOB = 100
_STEPS = _JOBS * _STEPS_PER_JOB
_ROUNDS = 3
_PEER_CONCURRENCIES = (4, 10, 24)
_REQUESTS = 220
_WARM_UP = 20

# They are in a GKE cluster, as a look into any other first checks the cluster's account or identity.
_EMPTY_ENTRIES = """
    INSERT INTO inventory (object_uid, key, incarnation, entry)
    SELECT uid, 'empty/' || n, 1, jsonb_build_object(
        'id', jsonb_build_object('key', 'empty/' || n, 'incarnation', 1), 'kind', 'kube/exposure',
        'config', jsonb_build_object('cluster', jsonb_build_object('endpoint', '', 'certificateAuthority', '',
            'identity', '{{"gke": {{"scope": {{"account": "default", "project": "", "location": ""}},
                                  "name": "", "id": ""}}}}'::jsonb)),
        'state', 'ready', 'earlier', '[]'::jsonb, 'dependsOn', '[]'::jsonb, 'overlaps', false, 'wasReady', true,
        'serial', 0, 'memo', null)
    FROM objects, generate_series(1, {count}) AS n"""
_AFTER_PLANNING = """
    WITH planning AS MATERIALIZED (SELECT max(finished_at) AS planned FROM steps WHERE name = 'plan')
    SELECT count(*), extract(epoch FROM max(finished_at) - planned) FROM steps, planning
    WHERE action = 'inspect' AND state = 'succeeded' AND started_at >= planned GROUP BY planned"""


def throughput(rig: Rig) -> Iterator[Figure]:
    peer = {concurrency: _peer_throughput(rig, concurrency) for concurrency in _PEER_CONCURRENCIES}
    best = max(peer, key=lambda concurrency: peer[concurrency][0])
    theirs = [peer[best], *(_peer_throughput(rig, best) for _ in range(_ROUNDS - 1))]
    ours = [_our_throughput(rig) for _ in range(_ROUNDS)]
    rates = []
    for name, runs in ((f"graphile-worker at its best concurrency, {best}", theirs), ("Meshwright", ours)):
        rate, cost = sorted(runs)[_ROUNDS // 2]
        rates.append(rate)
        yield Figure(name, f"{rate:.0f} a second (median of {', '.join(f'{run[0]:.0f}' for run in runs)}); {cost}")
    ratio = rates[1] / rates[0]
    yield Figure("empty steps over empty jobs", f"{ratio:.2f}", "at least 1.5", ratio >= 1.5)


def _peer_throughput(rig: Rig, concurrency: int) -> tuple[float, str]:
    with rig.postgres_metered() as postgres:
        took = _graphile(rig, "throughput", _STEPS, concurrency)
    return _STEPS / took, f"PostgreSQL, with adding the jobs, {postgres.total}"


def _our_throughput(rig: Rig) -> tuple[float, str]:
    """The peer's jobs are added before its clock starts. Likewise, this one starts once all steps are planned."""
    stack = rig.stack()
    paths = _idle_clusters(stack, _JOBS, _STEPS_PER_JOB)
    jobs = [expect(stack.api.post(f"{path}/drift-check"), 202)["job"]["id"] for path in paths]
    rig.postgres.execute("VACUUM ANALYZE", stack.database)
    with rig.postgres_metered() as postgres:
        worker = serve(stack, role="worker")
        with metered(worker.daemon.pid, since_start=True) as service:
            ended = [stack.api.wait(job) for job in reversed(jobs)]
    ((done, took),) = rig.postgres.rows(_AFTER_PLANNING, stack.database)
    stack.close()
    if int(done) < _STEPS * 0.9:
        raise RuntimeError(f"only {done} of {_STEPS} empty steps ran after the planning")
    whole = max(seconds(job["finishedAt"]) for job in ended) - min(seconds(job["startedAt"]) for job in ended)
    costs = f"service {service.own}; PostgreSQL {postgres.total}"
    return int(done) / float(took), f"with planning and reviews, {_STEPS / whole:.0f} a second; {costs}"


def latency(rig: Rig) -> Iterator[Figure]:
    """On both sides, a request is accepted when PostgreSQL commits it, and work has begun when the worker's own
    code runs, after the commit of its claim.
    """
    medians = []
    for name, samples in (("graphile-worker", _graphile(rig, "latency", _REQUESTS)), ("Meshwright", _our_latency(rig))):
        accepted, sent = (
            median(sample["began"] - sample[since] for sample in samples[_WARM_UP:]) * 1000
            for since in ("accepted", "sent")
        )
        medians.append({"the commit": accepted, "sending the request": sent})
        yield Figure(name, f"{accepted:.2f} ms from the commit, {sent:.2f} ms from sending the request")
    theirs, ours = medians
    for since in ours:
        yield at_most(f"median from {since}, over the peer's", ours[since] / theirs[since], 1)


def _our_latency(rig: Rig) -> list[dict[str, float]]:
    stack = rig.stack()
    (path,) = _idle_clusters(stack, 1, 1)
    stack.replicas[0].stop()
    service = serve(stack, {"RUST_LOG": "meshwright_engine::step=debug"}, log_format="json")
    sent = {}
    # The plainest client there is, as the time that it takes counts.
    with closing(http.client.HTTPConnection(urlsplit(service.url).netloc, timeout=60)) as client:
        headers = {"Authorization": f"Bearer {stack.token}"}
        for _ in range(_REQUESTS):
            time.sleep(0.05)
            at = time.time()
            client.request("POST", f"{path}/drift-check", headers=headers)
            job = json.load(client.getresponse())["job"]["id"]
            sent[job] = at
            time.sleep(0.02)
            client.request("GET", f"/v1/jobs/{job}?wait=10s", headers=headers)
            if (state := json.load(client.getresponse())["state"]) != "succeeded":
                raise RuntimeError(f"a drift check is {state}")

    began: dict[str, float] = {}
    for line in map(json.loads, service.daemon.log.read_text().splitlines()):
        if line["message"] == "running":
            began.setdefault(line["span"]["job"], seconds(line["timestamp"]))
    commits = "SELECT job_id, extract(epoch FROM pg_xact_commit_timestamp(xmin)) FROM events WHERE seq = 1"
    accepted = {job: float(at) for job, at in rig.postgres.rows(commits, stack.database)}
    return [{"sent": at, "accepted": accepted[job], "began": began[job]} for job, at in sent.items()]


def _idle_clusters(stack: Stack, count: int, entries: int) -> list[str]:
    """Clusters that own only empty entries, behind a replica that runs no steps. Gives their paths."""
    api = serve(stack, role="api").api
    clusters = [specs.small_gke_cluster(f"idle-{number}") for number in range(count)]
    for cluster in clusters:
        api.post(f"/v1/jobs/{api.submit(cluster)}/cancel").raise_for_status()
    stack.postgres.execute(_EMPTY_ENTRIES.format(count=entries), stack.database)
    return [path_of(cluster) for cluster in clusters]


def _graphile(rig: Rig, *arguments: object) -> Any:
    database = f"peer_{secrets.token_hex(6)}"
    rig.postgres.execute(f"CREATE DATABASE {database}")
    script = Path(__file__).with_name("graphile.mjs")
    command = [NODE / "bin" / "node", script, NODE_PACKAGES / "bench", rig.postgres.url(database), *arguments]
    done = subprocess.run(list(map(str, command)), env=local_environment(), stdout=subprocess.PIPE, check=True)
    rig.postgres.execute(f"DROP DATABASE {database}")
    return json.loads(done.stdout)
