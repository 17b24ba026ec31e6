"""`./dev soak`: every fault of tests/faults, for each example."""

import os

from devtools import cargo, install
from devtools.paths import BINARY, PYTHON, ROOT, search_path
from devtools.shell import DevError, run, say


def soak(specs: list[str], faults: list[str], seed: int, jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise DevError("--jobs must be at least 1")
    for spec in specs:
        if not (ROOT / "examples" / f"{spec}.yaml").exists():
            raise DevError(f"there is no examples/{spec}.yaml")
    install.for_tests()
    cargo.build()
    say(f"Soaking with --seed {seed}")
    # Runs spend much of their time waiting for leases and for the clouds to settle.
    workers = jobs or min(2 * (os.cpu_count() or 1), 12)
    options = [f"--numprocesses={workers}", "--dist=load", "--maxschedchunk=1", "--verbose", "--as-it-goes"]
    options += [f"--seed={seed}", *(f"--spec={spec}" for spec in specs), *(f"--fault={fault}" for fault in faults)]
    env = {"MESHWRIGHT_BIN": str(BINARY), "PATH": search_path(os.environ.get("PATH", os.defpath))}
    run(PYTHON, "-m", "pytest", "tests/faults/soak.py", *options, env=env)
