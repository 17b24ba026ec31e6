"""`./dev bench`: the benchmarks of bench/, on a release build."""

from devtools import cargo, install
from devtools.shell import run_on_harness


def bench(names: list[str]) -> None:
    install.for_benchmarks()
    run_on_harness(cargo.build_release(), "bench", *names)
