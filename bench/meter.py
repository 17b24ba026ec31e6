"""What a process costs while a block runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

_MB = 1e6
_SAMPLE_SECONDS = 0.25


@dataclass
class Cost:
    cpu_seconds: float = 0
    peak_mb: float = 0

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.2f} s of CPU, {self.peak_mb:.0f} MB"


@dataclass
class Costs:
    """Of a process itself, and of all that it started."""

    own: Cost
    children: Cost

    @property
    def total(self) -> Cost:
        return Cost(self.own.cpu_seconds + self.children.cpu_seconds, self.own.peak_mb + self.children.peak_mb)


@contextmanager
def metered(pid: int, *, shares_memory: bool = False, since_start: bool = False) -> Iterator[Costs]:
    """The costs are complete after the block. Memory is resident memory; if the processes share much of theirs, as
    PostgreSQL's do, each shared page counts once.
    """
    process, costs, done = psutil.Process(pid), Costs(Cost(), Cost()), threading.Event()

    def memory(of: psutil.Process) -> float:
        with suppress(psutil.NoSuchProcess):
            return (of.memory_full_info().pss if shares_memory else of.memory_info().rss) / _MB
        return 0

    def sample() -> None:
        while True:
            costs.own.peak_mb = max(costs.own.peak_mb, memory(process))
            costs.children.peak_mb = max(costs.children.peak_mb, sum(map(memory, process.children(recursive=True))))
            # Counting shared pages is slow enough to disturb what is measured.
            if done.wait(_SAMPLE_SECONDS * (8 if shares_memory else 1)):
                return

    own_before, children_before = (0.0, 0.0) if since_start else _cpu_seconds(process)
    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield costs
    finally:
        done.set()
        sampler.join()
    own, children = _cpu_seconds(process)
    costs.own.cpu_seconds, costs.children.cpu_seconds = own - own_before, children - children_before


def _cpu_seconds(process: psutil.Process) -> tuple[float, float]:
    own = process.cpu_times()
    children = own.children_user + own.children_system
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times = child.cpu_times()
            children += times.user + times.system + times.children_user + times.children_system
    return own.user + own.system, children
