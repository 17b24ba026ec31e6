"""cross-cloud.yaml at the real clouds' delays, against the shortest chain of those delays."""

import time
from collections.abc import Iterator

from bench.meter import metered
from bench.report import Figure, at_most
from bench.rig import Rig, seconds, serve
from harness import specs
from sandbox.aws import account
from sandbox.aws.eks import clusters, nodegroups, nodes

# Worked out from the clouds' rules; docs/performance.md says why all else fits beside it.
SHORTEST_CHAIN = account.IAM_LAG + clusters.CREATE_SECONDS + nodegroups.SETUP_SECONDS + nodes.BOOT_SECONDS
_WORTH_SHOWING_SECONDS = 2


def measure(rig: Rig) -> Iterator[Figure]:
    stack = rig.stack(light=False, time_scale=1)
    service = serve(stack)
    with metered(service.daemon.pid) as ours, rig.postgres_metered() as postgres:
        began = time.time()
        jobs = service.api.apply(*specs.example("cross-cloud", stack.cloud.account))
        ended = [service.api.wait(job, timeout=2 * SHORTEST_CHAIN) for job in jobs]
        took = time.time() - began

    steps = [(job["name"], step) for job in ended for step in service.api.steps(job["id"])]
    for name, step in sorted(steps, key=lambda named: named[1]["finishedAt"]):
        start, end = seconds(step["startedAt"]) - began, seconds(step["finishedAt"]) - began
        if end - start > _WORTH_SHOWING_SECONDS:
            yield Figure(f"  {name}, {step['name']}", f"{start:.0f} to {end:.0f} s")
    yield Figure("wall time", f"{took:.0f} s, against a shortest chain of {SHORTEST_CHAIN} s")
    yield Figure("cost", f"service {ours.own}; helm {ours.children}; PostgreSQL {postgres.total}")
    yield at_most("wall time over the shortest chain", took / SHORTEST_CHAIN, 1.05)
