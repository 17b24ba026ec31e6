"""`./dev soak`: every fault of tests/faults, for each example."""

import os

from devtools import cargo, install
from devtools.paths import BINARY, ROOT
from devtools.shell import DevError, run_on_harness, say

_SPECS = ("examples", "tests/faults/specs")


def soak(specs: list[str], faults: list[str], seed: int, jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise DevError("--jobs must be at least 1")
    for spec in specs:
        if not any((ROOT / directory / f"{spec}.yaml").exists() for directory in _SPECS):
            raise DevError(f"there is no {spec}.yaml in {' or '.join(_SPECS)}")
    install.for_tests()
    cargo.build()
    say(f"Soaking with --seed {seed}")
    # Runs spend much of their time waiting for leases and for the clouds to settle.
    workers = jobs or min(2 * (os.cpu_count() or 1), 12)
    options = [f"--numprocesses={workers}", "--dist=load", "--maxschedchunk=1", "--verbose", "--as-it-goes"]
    options += [f"--seed={seed}", *(f"--spec={spec}" for spec in specs), *(f"--fault={fault}" for fault in faults)]
    run_on_harness(BINARY, "pytest", "tests/faults/soak.py", *options)
