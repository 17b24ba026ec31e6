"""`./dev screenshot`: takes the README's picture while the sandbox builds examples/cross-cloud.yaml."""

import pytest
from playwright.sync_api import expect

from devtools.paths import ROOT
from harness import specs


@pytest.fixture(scope="module")
def service(module_stack):
    return module_stack.serve()


def test_take_the_picture(tab, service, module_stack):
    *_, job = service.api.apply(*specs.example("cross-cloud", module_stack.cloud.account))
    tab.page.set_viewport_size({"width": 1200, "height": 940})
    tab.sign_in(service.api, f"jobs/{job}")

    def is_under_way(step):
        return step["name"] == "edge/base" and step["state"] != "pending"

    service.api.wait_for_step(job, is_under_way, "Istio to reach the second cloud")
    expect(tab.row("edge/base").locator(".bar")).to_be_visible()
    tab.page.screenshot(path=ROOT / "docs" / "console.png")
    expect(tab.job_state).to_have_text("Running", timeout=1000)
