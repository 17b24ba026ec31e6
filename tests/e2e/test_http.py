"""What holds for every route: authentication, problem+json and the OpenAPI document."""

import json
import re
import uuid

import pytest

from devtools.paths import ROOT
from harness.api import Api, problem

METHODS = {"get", "put", "post", "patch", "delete"}


@pytest.fixture(scope="module")
def service(module_stack):
    return module_stack.serve(role="api")


def test_the_committed_openapi_document_is_the_one_served(service):
    assert service.api.read("/openapi.json") == json.loads((ROOT / "openapi" / "openapi.json").read_text())


@pytest.mark.parametrize("token", [None, "not-a-token"])
def test_every_operation_needs_a_valid_token(service, token):
    operations = [
        (method, re.sub(r"\{[^}]+\}", str(uuid.uuid4()), path))
        for path, item in service.api.read("/openapi.json")["paths"].items()
        for method in METHODS & set(item)
        if path.startswith("/v1/")
    ]
    assert ("post", "/v1/apply") in operations
    with Api(service.url, token) as stranger:
        for method, path in operations:
            response = stranger.request(method, path)
            problem(response, 401)
            assert response.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json"])
def test_probes_need_no_token(service, path):
    with Api(service.url) as stranger:
        assert stranger.get(path).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/clusters/nowhere", 404),
        ("DELETE", "/v1/meshes/nowhere", 404),
        ("GET", "/v1/clusters/nowhere/kubeconfig", 404),
        ("GET", f"/v1/jobs/{uuid.UUID(int=1)}", 404),
        ("GET", f"/v1/jobs/{uuid.UUID(int=1)}/events", 404),
        ("GET", "/v1/nothing", 404),
        ("DELETE", "/v1/apply", 405),
        ("GET", "/v1/clusters?limit=many", 400),
        ("GET", "/v1/jobs?state=sleepy", 400),
    ],
)
def test_errors_are_problems(service, method, path, status):
    problem(service.api.request(method, path), status)
