"""Runs faults against specs, makes each spec's undisturbed run once for all workers, and prints the totals."""

import json
import os
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pytest

from devtools.shell import exclusive
from faults.catalog import FAULTS
from faults.run import Baseline, Run
from harness import specs
from harness.stack import Stack

# Cloud delays add nothing here but polls: a cluster's 9 minutes take half a second.
_TIME_SCALE = 0.001
# The examples that never call a cluster's API, and so run without API servers.
_LIGHT = {"gke-private"}


def pytest_addoption(parser):
    parser.addoption("--spec", action="append", help="soak only this example")
    parser.addoption("--fault", action="append", choices=list(FAULTS), help="soak only this fault")
    parser.addoption("--seed", type=int, default=0, help="chooses the random points and the calls that fail")


@pytest.fixture
def undergo(binary, postgres, sandbox, tmp_path, tmp_path_factory, request):
    """Puts an example through a fault."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    @contextmanager
    def start(spec, *baselines):
        directory = Path(tempfile.mkdtemp(prefix="run-", dir=tmp_path))
        stack = Stack(binary, directory, postgres, sandbox, light=spec in _LIGHT, time_scale=_TIME_SCALE)
        try:
            run = Run(stack, specs.example(spec, stack.cloud.account), *baselines)
            yield run
            totals = {"runs": 1, "calls": len(run.calls()), "mutating calls": len(run.calls(mutating=True))}
            request.node.user_properties.append(("totals", dict(run.totals + Counter(totals))))
        except AssertionError as failure:
            failure.add_note(f"The service's log is in {directory}")
            raise
        finally:
            stack.close()

    def baseline_of(spec):
        stored = shared / f"undisturbed-{spec}.json"
        with exclusive(stored.with_suffix(".lock")):
            if not stored.exists():
                with start(spec) as run:
                    run.serve()
                    run.live()
                stored.write_text(json.dumps(asdict(run.baseline)))
        return Baseline(**json.loads(stored.read_text()))

    def undergo(spec, fault, cheaper_specs=()):
        with start(spec, baseline_of(spec), lambda: map(baseline_of, cheaper_specs)) as run:
            FAULTS[fault](run, random.Random(f"{request.config.getoption('seed')} {spec} {fault}"))
            request.node.user_properties.append(("kinds", run.baseline.kinds))

    return undergo


def pytest_terminal_summary(terminalreporter):
    totals, kinds = Counter(), set()
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name in ("totals", "kinds"):
                (totals if name == "totals" else kinds).update(value)
    if totals:
        terminalreporter.section("totals of the fault runs that passed")
        for name, count in sorted(totals.items()):
            terminalreporter.line(f"{count:>8}  {name}")
        terminalreporter.line(f"{len(kinds):>8}  kinds of resource: {', '.join(sorted(kinds))}")
