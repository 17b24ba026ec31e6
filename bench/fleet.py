"""A thousand GKE clusters in flight on one replica, and reads beside them and over a long history."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.meter import Cost, metered
from bench.reads import REPLAY, Reader
from bench.report import Figure, at_most
from bench.rig import Rig, seconds, serve
from harness import history, specs
from harness.stack import Stack

_PROJECTS = [f"fleet-project-{number}" for number in range(10)]
# A cluster then takes two minutes, so that the last has begun long before the first is done.
_TIME_SCALE = 0.33
# The same for both sizes, so that reading costs the same per cluster.
_SECONDS_BETWEEN_READS_OF_A_CLUSTER = 40
_EVENTS = 1_000_000
_READS_OF_HISTORY = 3000


@dataclass
class Fleet:
    stack: Stack
    subjects: list[tuple[str, str]]
    reader: Reader
    service: Cost
    postgres: Cost
    wall_seconds: float
    most_in_flight: int

    @property
    def cpu_per_cluster(self) -> float:
        return self.service.cpu_seconds / len(self.subjects)

    def figure(self) -> Figure:
        return Figure(
            f"{len(self.subjects)} clusters",
            f"all succeeded in {self.wall_seconds:.0f} s, {self.most_in_flight} in flight at once; "
            f"service {self.service}, {self.cpu_per_cluster * 1000:.0f} ms a cluster; PostgreSQL {self.postgres}",
        )


def measure(rig: Rig) -> Iterator[Figure]:
    small = _provision(rig, 100)
    small.stack.close()
    yield small.figure()
    large = _provision(rig, 1000)
    yield large.figure()
    yield Figure("in flight at once", str(large.most_in_flight), "all", large.most_in_flight == len(large.subjects))
    yield at_most("memory", large.service.peak_mb, 256, " MB")
    yield at_most("CPU per cluster at 1,000 over that at 100", large.cpu_per_cluster / small.cpu_per_cluster, 1.2)
    yield from large.reader.figures("during the load")

    stack = large.stack
    events = history.grow(stack, _EVENTS)
    reader = Reader(stack.replicas[0].url, stack.token, [REPLAY])
    reader.read(large.subjects, 100, until=lambda: reader.count == _READS_OF_HISTORY)
    yield from reader.figures(f"with {events:,} stored events")


def _provision(rig: Rig, count: int) -> Fleet:
    stack = rig.stack(time_scale=_TIME_SCALE)
    for project in _PROJECTS:
        stack.cloud.add_project(project)
    service = serve(stack)
    reader, subjects, is_over = Reader(service.url, stack.token), [], False

    def submit(number: int) -> None:
        name, project = f"fleet-{number}", _PROJECTS[number % len(_PROJECTS)]
        subjects.append((name, service.api.submit(specs.small_gke_cluster(name, project=project))))

    with metered(service.daemon.pid) as ours, rig.postgres_metered() as postgres, ThreadPoolExecutor() as threads:
        began = time.monotonic()
        submit(0)
        reading = threads.submit(reader.read, subjects, count / _SECONDS_BETWEEN_READS_OF_A_CLUSTER, lambda: is_over)
        try:
            for number in range(1, count):
                submit(number)
            jobs = [service.api.wait(job, timeout=1800) for _, job in reversed(subjects)]
        finally:
            is_over = True
        took = time.monotonic() - began
        reading.result()

    if (made := len(stack.cloud.inventory("container:cluster"))) != count:
        raise RuntimeError(f"the cloud has {made} clusters, not {count}")
    spans = [(seconds(job["startedAt"]), seconds(job["finishedAt"])) for job in jobs]
    most = max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
    return Fleet(stack, subjects, reader, ours.own, postgres.total, took, most)
