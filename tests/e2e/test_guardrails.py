"""A team's guardrails hold across replicas, and for an adoption."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import specs
from harness.api import expect, path_of, problem

_numbers = itertools.count()


@pytest.fixture(scope="module")
def stack(light_module_stack):
    light_module_stack.serve(role="api")
    return light_module_stack


@pytest.fixture
def name():
    """For a team and its objects."""
    return f"t{next(_numbers)}"


def operator(stack, name, **guardrails):
    stack.api.define(specs.team(name, **guardrails))
    return stack.api.as_role("operator", name)


def broken(response):
    """The rule and path of each fault."""
    refusal = problem(response, 422)
    assert refusal["code"] == "guardrail", refusal
    assert all(f"guardrail {fault['rule']} of team" in fault["message"] for fault in refusal["errors"])
    return [(fault["rule"], fault["path"]) for fault in refusal["errors"]]


def nested(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


@pytest.mark.parametrize("limit", [{"maxClusters": 3}, {"maxNodes": 29}], ids=lambda limit: next(iter(limit)))
def test_limits_hold_under_concurrent_requests_to_two_replicas(stack, name, limit):
    if len(stack.replicas) == 1:
        stack.serve(role="api")
    stack.api.define(specs.team(name, **limit))
    clients = [replica.api.as_role("operator", name) for replica in stack.replicas]

    def create(number):
        return clients[number % 2].post("/v1/clusters", json=specs.small_gke_cluster(f"{name}-{number}"))

    with ThreadPoolExecutor(16) as pool:
        refused = [answer for answer in pool.map(create, range(16)) if answer.status_code != 202]
    assert [broken(answer) for answer in refused] == [[(*limit, "spec")]] * 13
    kept = clients[0].items("/v1/clusters")
    assert len(kept) == 3

    # With no worker it stays in the cloud, as it were, and so still counts.
    clients[0].start_deleting(kept[0])
    assert broken(create(99)) == [(*limit, "spec")]


def test_an_adoption_is_guarded_and_nodes_count_until_they_are_gone(light_stack):
    stack = light_stack
    worker, google = stack.serve(default_account_teams="shop"), stack.cloud.google
    autoscaling = {"enabled": True, "minNodeCount": 1, "maxNodeCount": 3}
    pool = {
        "name": "main",
        "initialNodeCount": 1,
        "autoscaling": autoscaling,
        "config": {"machineType": "e2-standard-4"},
    }
    made = {"cluster": {"name": "found", "nodePools": [pool]}}
    google.wait(google.post("/v1/projects/example-project/locations/europe-west1-b/clusters", made))
    place = {"gke": {"project": "example-project", "location": "europe-west1-b"}}
    team = operator(stack, "shop", maxNodes=2)
    assert broken(team.post("/v1/clusters/found/adopt", json=place)) == [("maxNodes", "spec")]
    stack.api.define(specs.team("shop", maxNodes=3))
    team.wait(expect(team.post("/v1/clusters/found/adopt", json=place), 202)["job"]["id"])

    team = stack.serve(role="api").api.as_role("operator", "shop", name="second")
    worker.stop()
    smaller = nested("spec.gke.nodePools.main.sizePerZone.max", 1)
    shrinking = expect(team.patch("/v1/clusters/found?allowDestructive=true", json=smaller), 202)
    second = specs.small_gke_cluster("second", location="europe-west1-b", pool={"sizePerZone": {"min": 1, "max": 2}})
    assert broken(team.put(path_of(second), json=second)) == [("maxNodes", "spec")]
    worker.start()
    team.wait(shrinking["job"]["id"])
    team.submit(second)
