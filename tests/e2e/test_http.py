"""What holds for every route: authentication, problem+json and the OpenAPI document."""

import json
import re
import uuid

import pytest

from devtools.paths import ROOT
from harness import specs
from harness.api import Api, problem
from harness.waiting import eventually

METHODS = {"get", "put", "post", "patch", "delete"}


@pytest.fixture(scope="module")
def service(module_stack):
    return module_stack.serve(role="api", anonymous_rate=0)


def test_the_committed_openapi_document_is_the_one_served(service):
    assert service.api.read("/openapi.json") == json.loads((ROOT / "openapi" / "openapi.json").read_text())


@pytest.fixture(scope="module")
def operations(service):
    found = [
        (method, re.sub(r"\{[^}]+\}", str(uuid.uuid4()), path))
        for path, item in service.api.read("/openapi.json")["paths"].items()
        for method in METHODS & set(item)
        if path.startswith("/v1/")
    ]
    assert ("post", "/v1/apply") in found
    return found


def test_every_operation_refuses_an_unknown_parameter(service, operations):
    for method, path in operations:
        assert "dryrun" in problem(service.api.request(method, path, params={"dryrun": True}), 400)["detail"]


@pytest.mark.parametrize("token", [None, "not-a-token"])
def test_every_operation_needs_a_valid_token(service, operations, token):
    with Api(service.url, token) as stranger:
        for method, path in operations:
            response = stranger.request(method, path)
            problem(response, 401)
            assert response.headers["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json", "/schema.json"])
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
        ("GET", "/v1/jobs/not-an-id", 404),
        ("GET", "/v1/clusters/a%00b", 404),
        ("GET", "/v1/jobs?name=a%00b", 400),
        ("PUT", "/v1/meshes", 405),
        ("GET", "/v1/clusters?limit=0", 400),
        ("GET", "/v1/clusters?label=tier", 400),
    ],
)
def test_errors_are_problems(service, method, path, status):
    problem(service.api.request(method, path), status)


def test_a_body_that_is_too_large_is_a_problem(service):
    assert problem(service.api.post("/v1/apply", content=b"#" * (2 * 1024 * 1024 + 1)), 413)["code"] == "too-large"


def test_every_answer_has_a_request_id(service):
    assert len({service.api.get(path).headers["X-Request-Id"] for path in ("/healthz", "/v1/jobs", "/nothing")}) == 3


def test_a_shutdown_ends_event_streams(stack):
    service = stack.serve(role="api")
    events = service.api.events(service.api.submit(specs.eks_cluster()))
    assert next(events).data["state"] == "queued"
    service.stop()
    assert [event.name for event in events] == ["step", "step"]


def test_a_fault_of_the_service_shows_its_cause_only_in_the_log(stack):
    api = stack.serve(role="api").api
    stack.postgres.execute(f"ALTER DATABASE {stack.database} ALLOW_CONNECTIONS false")
    stack.postgres.execute(
        f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{stack.database}'"
    )
    # Connections that were cut are passing errors; the refusal of a new one is not.
    answer = eventually(lambda: (got := api.get("/v1/jobs")).status_code == 500 and got, "a refused connection")
    assert stack.database not in problem(answer, 500)["detail"]
    (logged,) = [line for line in stack.logs().splitlines() if answer.headers["X-Request-Id"] in line]
    assert stack.database in logged


def test_without_its_database_the_service_answers_503(stack):
    api = stack.serve(role="api").api
    stack.postgres.stop()
    try:
        for path in ("/v1/clusters", "/readyz"):
            answer = api.get(path)
            assert problem(answer, 503)["code"] == "unavailable"
            assert answer.headers["Retry-After"]
        assert api.get("/healthz").status_code == 200
    finally:
        stack.postgres.start()
    eventually(lambda: api.get("/v1/clusters").status_code == 200, "the service to find its database again")
