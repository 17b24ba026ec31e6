"""A reader like a portal: clusters, jobs, steps and events, singly and in lists."""

import http.client
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from bench.report import Figure, at_most, percentile

_PATHS = (
    "/v1/clusters/{cluster}",
    "/v1/clusters/{cluster}/resources",
    "/v1/clusters",
    "/v1/jobs/{job}",
    "/v1/jobs/{job}/steps",
    "/v1/jobs",
    "/v1/jobs?name={cluster}",
    "/v1/jobs?state=failed",
)
# The stream of a job that is running does not end.
REPLAY = "/v1/jobs/{job}/events"


class Reader:
    def __init__(self, url: str, token: str, extra_paths: Sequence[str] = ()) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._paths = [*_PATHS, *extra_paths]
        self._milliseconds: dict[str, list[float]] = defaultdict(list)

    @property
    def count(self) -> int:
        return sum(map(len, self._milliseconds.values()))

    def read(self, subjects: Sequence[tuple[str, str]], per_second: float, until: Callable[[], bool]) -> None:
        """`subjects` are the names of clusters, each with a job, and may grow meanwhile."""
        while not until():
            path, (cluster, job) = random.choice(self._paths), random.choice(subjects)
            began = time.perf_counter()
            self._connection.request("GET", path.format(cluster=cluster, job=job), headers=self._headers)
            answer = self._connection.getresponse()
            body = answer.read()
            took = time.perf_counter() - began
            if answer.status != 200:
                raise RuntimeError(f"{path} answered {answer.status}: {body[:200]!r}")
            self._milliseconds[path].append(took * 1000)
            time.sleep(max(0, random.expovariate(per_second) - took))

    def figures(self, when: str) -> Iterator[Figure]:
        for path, times in sorted(self._milliseconds.items()):
            yield Figure(f"  {path}", f"median {percentile(times, 50):.1f} ms, p99 {percentile(times, 99):.1f} ms")
        everything = [took for times in self._milliseconds.values() for took in times]
        yield at_most(f"p99 of {self.count} reads {when}", percentile(everything, 99), 25, " ms")
