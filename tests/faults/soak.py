"""Every fault for every example. Its name keeps it out of `./dev test`; `./dev soak` runs it."""

import pytest

from faults.catalog import FAULTS

# The dearest first.
SPECS = ("cross-cloud", "eks-istio", "eks-full", "eks-self-managed", "gke-private")


def pytest_generate_tests(metafunc):
    specs, faults = metafunc.config.getoption("spec") or SPECS, metafunc.config.getoption("fault") or FAULTS
    cases = [
        pytest.param(spec, fault, specs[place + 1 :], id=f"{spec}/{fault}")
        for fault in faults
        for place, spec in enumerate(specs)
    ]
    metafunc.parametrize(("spec", "fault", "cheaper_specs"), cases)


def test_soak(undergo, spec, fault, cheaper_specs):
    undergo(spec, fault, cheaper_specs)
