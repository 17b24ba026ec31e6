"""The origins whose pages may call the API."""

import pytest

from harness.api import Api

PORTAL = "https://portal.example.com"


@pytest.fixture(scope="module")
def service(light_module_stack):
    return light_module_stack.serve(role="api", cors_origins=PORTAL)


def ask_first(url, origin):
    asked = {
        "Origin": origin,
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization",
    }
    return Api(url).options("/v1/clusters/shop", headers=asked)


def test_cors_lets_in_only_the_configured_origins(light_module_stack, service):
    allowed = ask_first(service.url, PORTAL)
    assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (200, PORTAL)
    assert "PUT" in allowed.headers["Access-Control-Allow-Methods"]
    assert "authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert "Access-Control-Allow-Credentials" not in allowed.headers
    assert "Access-Control-Allow-Origin" not in ask_first(service.url, f"{PORTAL}.example.org").headers

    # A page must be able to read a refusal too.
    refused = Api(service.url).get("/v1/clusters", headers={"Origin": PORTAL})
    assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, PORTAL)
    arguments = ["--cors-origins", "*", "--data-dir", light_module_stack.directory, "--database-url", "none"]
    assert "must be an origin" in light_module_stack.cli("serve", *arguments, succeeds=False).stderr
