"""Runs faults against specs, makes each spec's undisturbed run once for all workers, and prints the totals."""

import json
import os
import random
import tempfile
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pytest

from devtools.shell import exclusive
from faults import reach, scenarios
from faults.catalog import FAULTS
from faults.run import Baseline
from faults.steps import Steps
from harness.stack import Stack

# Cloud delays add nothing here but polls: a cluster's 9 minutes take half a second.
_TIME_SCALE = 0.001


def pytest_addoption(parser):
    parser.addoption("--spec", action="append", help="soak only this example")
    parser.addoption("--fault", action="append", choices=list(FAULTS), help="soak only this fault")
    parser.addoption("--seed", type=int, default=0, help="chooses the random points and the calls that fail")
    parser.addoption("--as-it-goes", action="store_true", help="print each failure at once, and not only at the end")


def pytest_configure(config):
    if config.getoption("as_it_goes", False) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Announcer(config))


class _Announcer:
    def __init__(self, config):
        self._plugins = config.pluginmanager

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report):
        if report.failed:
            terminal = self._plugins.get_plugin("terminalreporter")
            terminal.write_sep("_", report.head_line, red=True)
            terminal.write_line(report.longreprtext)
            terminal.flush()


@pytest.fixture
def start_run(binary, postgres, sandbox, tmp_path, request):
    @contextmanager
    def start(spec, *baselines):
        directory = Path(tempfile.mkdtemp(prefix="run-", dir=tmp_path))
        stack = Stack(binary, directory, postgres, sandbox, light=spec in scenarios.LIGHT, time_scale=_TIME_SCALE)
        try:
            run = scenarios.start(spec, stack, *baselines)
            yield run
            totals = {"calls": len(run.calls()), "mutating calls": len(run.calls(mutating=True))}
            totals["undisturbed runs" if run.is_undisturbed else "runs under a fault"] = 1
            request.node.user_properties.append(("totals", dict(run.totals + Counter(totals))))
        except AssertionError as failure:
            failure.add_note(f"The service's log is in {directory}")
            raise
        finally:
            stack.close()

    return start


@pytest.fixture
def baseline_of(start_run, tmp_path_factory):
    """Gives an example's undisturbed run."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared

    def baseline_of(spec):
        stored = shared / f"undisturbed-{spec}.json"
        with exclusive(stored.with_suffix(".lock")):
            if not stored.exists():
                with start_run(spec) as run:
                    run.serve()
                    steps = Steps(run.stack)
                    run.live()
                    run.baseline.steps = sorted(steps.succeeded())
                    run.baseline.reached = sorted(reach.logged(run.stack.logs()))
                stored.write_text(json.dumps(asdict(run.baseline)))
        return Baseline(**json.loads(stored.read_text()))

    return baseline_of


@pytest.fixture
def undergo(start_run, baseline_of, request):
    """Puts an example through a fault."""

    def undergo(spec, fault, cheaper_specs=()):
        with start_run(spec, baseline_of(spec), lambda: map(baseline_of, cheaper_specs)) as run:
            FAULTS[fault](run, random.Random(f"{request.config.getoption('seed')} {spec} {fault}"))
            request.node.user_properties += [
                ("kinds of resource", sorted(reach.kinds(reach.logged(run.stack.logs())))),
                (f"kinds of step failed for good in {fault}", sorted(run.failed_steps)),
            ]

    return undergo


def pytest_terminal_summary(terminalreporter):
    totals, distinct = Counter(), defaultdict(set)
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name == "totals":
                totals.update(value)
            elif name.startswith("kinds of") and value:
                distinct[name].update(value)
    if totals:
        terminalreporter.section("totals of the fault runs that passed")
        totals.update({name: len(found) for name, found in distinct.items()})
        for name, count in sorted(totals.items()):
            terminalreporter.line(f"{count:>8}  {name}")
