"""The limits that docs/api.md states, and CORS."""

import json
from contextlib import ExitStack

import pytest
import yaml

from harness import specs
from harness.api import Api, expect, problem
from harness.waiting import eventually

PORTAL = "https://portal.example.com"


@pytest.fixture(scope="module")
def api(light_module_stack):
    return light_module_stack.serve(role="api", max_streams=2).api


@pytest.fixture(scope="module")
def strict(light_module_stack):
    return light_module_stack.serve(role="api", request_rate=1, cors_origins=PORTAL)


def refusal(api, body):
    return json.dumps(problem(api.post("/v1/apply", content=body), 422)["errors"])


def test_a_body_holds_two_mebibytes(api):
    document = yaml.safe_dump(specs.eks_cluster("large")).encode()
    full = document.ljust(2 << 20, b"#")
    expect(api.post("/v1/apply", content=full), 202)
    problem(api.post("/v1/apply", content=full + b"#"), 413)
    # In chunks, it has no length to be judged by beforehand.
    problem(api.post("/v1/apply", content=iter([full, b"#"])), 413)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}"), ("- ", "")])
def test_nesting_is_limited(api, opening, closing):
    def nested(depth):
        return refusal(api, f"{opening * depth}1{closing * depth}")

    assert "nested" not in nested(32)
    assert "nested more than 32 deep" in nested(33)
    assert nested(100_000)


@pytest.mark.parametrize(
    "route",
    ["PATCH /v1/clusters/deep", "POST /v1/clusters/deep/credentials", "POST /v1/tokens", "POST /v1/meshes/deep/rotate"],
)
def test_nesting_is_limited_in_other_bodies(api, route):
    api.put("/v1/clusters/deep", json=specs.eks_cluster("deep"))
    problem(api.request(*route.split(), content='{"role":' * 100_000), 422)


def test_aliases_count_as_what_they_expand_to(api):
    levels = [f"l{level}: &l{level} [{', '.join([f'*l{level - 1}'] * 10)}]" for level in range(1, 12)]
    assert "100000" in refusal(api, "\n".join(["l0: &l0 x", *levels]))
    assert "4 MiB" in refusal(api, f"text: &text {'x' * (1 << 20)}\ncopies: [*text, *text, *text, *text]")


def test_a_request_holds_a_hundred_documents(api):
    documents = [specs.small_gke_cluster(f"many-{number}") for number in range(101)]
    assert "more than 100 documents" in refusal(api, yaml.safe_dump_all(documents))
    assert "more than 100 documents" in refusal(api, json.dumps(documents))


@pytest.mark.parametrize(
    ("document", "platform", "field"),
    [
        (specs.eks_cluster(), "eks", "managedNodeGroups"),
        (specs.example("eks-self-managed")[0], "eks", "selfManagedNodeGroups"),
        (specs.small_gke_cluster(), "gke", "nodePools"),
    ],
    ids=["managed", "self-managed", "pools"],
)
def test_a_cluster_has_thirty_groups_of_a_sort(api, document, platform, field):
    group = next(iter(document["spec"][platform][field].values()))

    def with_groups(count):
        settings = {**document["spec"][platform], field: {f"group-{number}": group for number in range(count)}}
        return {**document, "metadata": {"name": field.lower()}, "spec": {**document["spec"], platform: settings}}

    assert "at most 30" in refusal(api, json.dumps(with_groups(31)))
    api.submit(with_groups(30))


def test_each_token_has_its_own_request_rate(api, strict):
    def on_strict(client):
        return Api(strict.url, client.headers["Authorization"].split()[1])

    hasty, calm = (on_strict(api.as_role("operator", "shop", name=name)) for name in ("hasty", "calm"))
    answers = [hasty.put(f"/v1/secrets/number-{number}", content="value") for number in range(40)]
    assert [answer.status_code for answer in answers[:10]] == [200] * 10
    refused = [answer for answer in answers if answer.status_code != 200]
    assert {(problem(answer, 429)["code"], answer.headers["Retry-After"]) for answer in refused} == {
        ("too-many-requests", "1")
    }
    assert len(calm.items("/v1/secrets")) == 40 - len(refused)
    assert len(api.items("/v1/audit", actor="hasty", result="refused")) == len(refused)
    eventually(lambda: hasty.get("/v1/whoami").status_code == 200, "the token to be let in again")


def test_each_token_holds_only_so_many_streams_open(api):
    watcher, other = (api.as_role("viewer") for _ in range(2))
    job = f"/v1/jobs/{api.submit(specs.eks_cluster('followed'))}"
    with ExitStack() as streams:

        def follow(client):
            return streams.enter_context(client.stream("GET", f"{job}/events")).status_code

        assert [follow(client) for client in (watcher, watcher, watcher, other)] == [200, 200, 429, 200]
        assert watcher.get(job, params={"wait": "1ms"}).status_code == 429
        assert watcher.get(job).status_code == 200
    eventually(lambda: watcher.get(job, params={"wait": "1ms"}).status_code == 200, "closed streams to be let go")


def ask_first(url, origin):
    asked = {
        "Origin": origin,
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "authorization",
    }
    return Api(url).options("/v1/clusters/shop", headers=asked)


def test_cors_is_off_unless_configured(api):
    for answer in (ask_first(api.base_url, PORTAL), api.get("/v1/clusters", headers={"Origin": PORTAL})):
        assert not [name for name in answer.headers if name.startswith("access-control-")]


def test_cors_lets_in_only_the_configured_origins(light_module_stack, strict):
    allowed = ask_first(strict.url, PORTAL)
    assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (200, PORTAL)
    assert "PUT" in allowed.headers["Access-Control-Allow-Methods"]
    assert "authorization" in allowed.headers["Access-Control-Allow-Headers"]
    assert "Access-Control-Allow-Credentials" not in allowed.headers
    assert "Access-Control-Allow-Origin" not in ask_first(strict.url, f"{PORTAL}.example.org").headers

    # A page must be able to read a refusal too.
    refused = Api(strict.url).get("/v1/clusters", headers={"Origin": PORTAL})
    assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (401, PORTAL)
    arguments = ["--cors-origins", "*", "--data-dir", light_module_stack.directory, "--database-url", "none"]
    assert "must be an origin" in light_module_stack.cli("serve", *arguments, succeeds=False).stderr
