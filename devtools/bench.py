"""`./dev bench`: the benchmarks of bench/, on a release build."""

import os

from devtools import cargo, install
from devtools.paths import PYTHON, ROOT, search_path
from devtools.shell import run


def bench(names: list[str]) -> None:
    install.for_benchmarks()
    env = {
        "MESHWRIGHT_BIN": str(cargo.build_release()),
        "PATH": search_path(os.environ.get("PATH", os.defpath)),
        # They share the tests' harness.
        "PYTHONPATH": str(ROOT / "tests"),
    }
    run(PYTHON, "-m", "bench", *names, env=env)
