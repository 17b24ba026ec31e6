"""Every fault for every example, and the neglected run. Its name keeps it out of `./dev test`."""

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
    if (specs, faults) == (SPECS, FAULTS):
        cases.insert(0, pytest.param("neglected", "lost-replies", (), id="neglected/lost-replies"))
    metafunc.parametrize(("spec", "fault", "cheaper_specs"), cases)


def test_soak(undergo, spec, fault, cheaper_specs):
    undergo(spec, fault, cheaper_specs)
