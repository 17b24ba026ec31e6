"""`./dev soak`: every fault of tests/faults, for each example."""

import os

from devtools import cargo, install
from devtools.paths import BINARY, PYTHON, ROOT, search_path
from devtools.shell import DevError, run, say


def soak(specs: list[str], faults: list[str], seed: int) -> None:
    for spec in specs:
        if not (ROOT / "examples" / f"{spec}.yaml").exists():
            raise DevError(f"there is no examples/{spec}.yaml")
    install.for_tests()
    cargo.build()
    say(f"Soaking with --seed {seed}")
    # Runs spend most of their time waiting for leases and for the clouds to settle.
    workers = min(3 * (os.cpu_count() or 1), 12)
    options = [f"--numprocesses={workers}", "--dist=load", "--maxschedchunk=1", "--verbose", f"--seed={seed}"]
    options += [f"--spec={spec}" for spec in specs] + [f"--fault={fault}" for fault in faults]
    env = {"MESHWRIGHT_BIN": str(BINARY), "PATH": search_path(os.environ.get("PATH", os.defpath))}
    run(PYTHON, "-m", "pytest", "tests/faults/soak.py", *options, env=env)
