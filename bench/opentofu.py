"""The cluster of eks-istio.yaml, against OpenTofu making the same resources in the same sandbox."""

import resource
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from bench.meter import Cost, metered
from bench.report import Figure, at_most
from bench.rig import Rig, serve
from devtools.paths import ROOT
from harness import specs
from harness.stack import Stack
from harness.tofu import Tofu

_ROUNDS = 3
_TIME_SCALES = {"the sandbox's usual delays": 0.005, "next to no delays": 0.0001}


@dataclass
class Run:
    wall_seconds: float
    cost: Cost
    made: Counter[str]
    postgres: Cost | None = None


def measure(rig: Rig) -> Iterator[Figure]:
    # The sandbox loads its models at their first use, which would count against whoever goes first.
    _meshwright(rig, min(_TIME_SCALES.values()))
    for name, scale in _TIME_SCALES.items():
        yield Figure(name, f"{scale:g} of the real ones")
        yield from _compare(rig, scale)


def _compare(rig: Rig, scale: float) -> Iterator[Figure]:
    pairs = [(_tofu(rig, scale), _meshwright(rig, scale)) for _ in range(_ROUNDS)]
    for peer, own in pairs:
        if peer.made != own.made:
            raise RuntimeError(f"only OpenTofu made {peer.made - own.made}, and only we {own.made - peer.made}")
    theirs, ours = _median([peer for peer, _ in pairs]), _median([own for _, own in pairs])
    postgres = _median_cost([own.postgres for _, own in pairs if own.postgres])

    yield Figure("resources", str(ours.made.total()))
    yield Figure("OpenTofu and its provider", f"{theirs.wall_seconds:.1f} s, {theirs.cost}")
    yield Figure("Meshwright", f"{ours.wall_seconds:.1f} s, {ours.cost}; PostgreSQL {postgres}")
    yield at_most("wall time over OpenTofu's", ours.wall_seconds / theirs.wall_seconds, 1 / 3)
    yield at_most("CPU over OpenTofu's", ours.cost.cpu_seconds / theirs.cost.cpu_seconds, 0.1)
    yield at_most("memory over OpenTofu's", ours.cost.peak_mb / theirs.cost.peak_mb, 0.1)
    cpu = (ours.cost.cpu_seconds + postgres.cpu_seconds) / theirs.cost.cpu_seconds
    memory = (ours.cost.peak_mb + postgres.peak_mb) / theirs.cost.peak_mb
    yield Figure("with PostgreSQL", f"{cpu:.3g} of its CPU, {memory:.3g} of its memory")


def _meshwright(rig: Rig, scale: float) -> Run:
    """Counts from the start of the process, on an empty database."""
    stack = rig.stack(time_scale=scale)
    cluster = specs.eks_cluster(eks={"loadBalancerController": {"enabled": False}})
    with rig.postgres_metered() as postgres:
        began = time.monotonic()
        service = serve(stack)
        with metered(service.daemon.pid, since_start=True) as ours:
            service.api.provision(cluster)
        took = time.monotonic() - began
    return Run(took, ours.total, _made(stack), postgres.total)


def _tofu(rig: Rig, scale: float) -> Run:
    """Counts `apply` alone, without `init`."""
    stack = rig.stack(time_scale=scale)
    tofu = Tofu(stack.directory / "tofu", stack.cloud, (ROOT / "tests" / "tofu" / "eks.tf").read_text())
    (stack.directory / "tofu" / "override.tf").write_text(Path(__file__).with_name("override.tf").read_text())
    cpu_before, began, peak = _cpu_of_ended_children(), time.monotonic(), 0
    with tofu.start("apply", "-auto-approve", "-concise") as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [root, *root.children(recursive=True)]))
            time.sleep(0.1)
        took = time.monotonic() - began
        if process.returncode != 0:
            raise RuntimeError(f"tofu apply failed:\n{process.stdout.read()}")
    return Run(took, Cost(_cpu_of_ended_children() - cpu_before, peak / 1e6), _made(stack))


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _made(stack: Stack) -> Counter[str]:
    made = Counter(item["type"] for item in stack.cloud.inventory())
    stack.close()
    return made


def _median(runs: list[Run]) -> Run:
    return Run(median(run.wall_seconds for run in runs), _median_cost([run.cost for run in runs]), runs[0].made)


def _median_cost(costs: list[Cost]) -> Cost:
    return Cost(median(cost.cpu_seconds for cost in costs), median(cost.peak_mb for cost in costs))
