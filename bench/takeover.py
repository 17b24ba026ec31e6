"""From SIGKILL in the middle of a call to another replica going on with that step."""

import random
import time
from collections.abc import Iterator

from bench.report import Figure, at_most
from bench.rig import Rig, serve
from harness import specs

_TRIALS = 5
_CREATE = "container.projects.locations.clusters.create"
_LOOK = ["container.projects.locations.clusters.get", "container.projects.locations.operations.*"]


def measure(rig: Rig) -> Iterator[Figure]:
    took = [_trial(rig) for _ in range(_TRIALS)]
    yield Figure("trials", ", ".join(f"{seconds:.1f} s" for seconds in took))
    yield at_most("the slowest", max(took), 15, " s")


def _trial(rig: Rig) -> float:
    stack = rig.stack()
    cloud, doomed = stack.cloud, serve(stack)
    cloud.fault("hold", _CREATE, count=1)
    job = doomed.api.submit(specs.small_gke_cluster())
    held = cloud.wait_until_held(_CREATE)
    survivor = serve(stack)
    # So that the kill falls anywhere between two heartbeats.
    time.sleep(random.uniform(0, 2.5))

    killed = time.monotonic()
    doomed.kill()
    if not any(cloud.calls(operation=_LOOK, after=held["seq"], wait=30) for _ in range(2)):
        raise RuntimeError("no replica went on with the step")
    took = time.monotonic() - killed
    survivor.api.wait(job)
    stack.close()
    return took
