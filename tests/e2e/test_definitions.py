"""Teams, templates and hooks under the verbs of every document."""

import json

import jsonschema
import pytest
import yaml

from harness import specs
from harness.api import expect, faults, path_of, problem

EXAMPLES = specs.EXAMPLES / "self-service"
SECRET = "a secret that is long enough"


@pytest.fixture(scope="module")
def stack(light_module_stack):
    light_module_stack.serve(role="api")
    expect(light_module_stack.api.put("/v1/secrets/key", content=SECRET), 200)
    light_module_stack.api.define(specs.gke_template("base"))
    return light_module_stack


def hook(name, template="base", **spec):
    own = {"source": "github", "repository": "example/shop", "secretRef": "key", "template": template}
    return specs.document("Hook", name, specs.merged(own, spec))


@pytest.mark.parametrize(
    ("document", "edit"),
    [
        (specs.team("verbs", maxNodes=5), {"guardrails": {"maxNodes": 6}}),
        (specs.gke_template("verbs"), {"description": "another"}),
        (hook("verbs"), {"allowForks": True}),
    ],
    ids=lambda value: value.get("kind", ""),
)
def test_the_verbs(stack, document, edit):
    api, path = stack.api, path_of(document)
    collection, jobs = path.rpartition("/")[0], api.items("/v1/jobs")

    plan = expect(api.put(path, json=document, params={"dryRun": "true"}), 200)["plan"]
    assert [change["action"] for change in plan["changes"]] == ["create"]
    problem(api.get(path), 404)
    created = expect(api.post(collection, json=document, params={"expectPlan": plan["digest"]}), 200)
    assert created == {"kind": document["kind"], "name": "verbs", "generation": 1, "outcome": "created"}
    assert problem(api.post(collection, json=document), 409)["code"] == "already-exists"

    first = api.get(path)
    assert first.json()["spec"] == document["spec"]
    assert expect(api.put(path, json=first.json()), 200)["outcome"] == "unchanged"
    assert api.read(path) == first.json()
    assert expect(api.patch(path, json={"metadata": {"labels": {"a": "b"}}}), 200)["outcome"] == "relabelled"
    assert [item["metadata"]["name"] for item in api.items(collection, label="a=b")] == ["verbs"]

    stale = api.patch(path, json={"spec": edit}, params={"expectPlan": plan["digest"]})
    assert problem(stale, 409)["code"] == "plan-changed"
    problem(api.patch(path, json={"spec": edit}, headers={"If-Match": first.headers["etag"]}), 412)
    assert expect(api.patch(path, json={"spec": edit}), 200)["generation"] == 2
    assert api.read(path)["spec"] == specs.merged(document["spec"], edit)
    assert problem(api.put(path, json=first.json()), 409)["code"] == "stale"
    assert list(faults(api.patch(path, json={"spec": {"colour": "red"}}))) == ["spec.colour"]
    assert list(faults(api.patch(path, json={"metadata": {"team": "other"}}))) == ["metadata.team"]

    assert expect(api.delete(path, params={"dryRun": "true"}), 200)["plan"]["changes"][0]["action"] == "delete"
    assert problem(api.delete(path, params={"generation": 1}), 409)["code"] == "stale"
    assert expect(api.delete(path), 200)["outcome"] == "deleted"
    problem(api.get(path), 404)
    assert api.items("/v1/jobs") == jobs


def test_one_apply_takes_all_kinds_together_in_any_order_or_not_at_all(stack):
    api, cluster = stack.api, specs.merged(specs.small_gke_cluster("mixed"), {"metadata": {"team": "mixed"}})
    documents = [hook("mixed", "mixed"), specs.gke_template("mixed"), cluster, specs.team("mixed", maxNodes=8)]

    (fault,) = problem(api.post("/v1/apply", json=documents), 422)["errors"]
    assert (fault["document"], fault["rule"]) == (2, "maxNodes")
    for document in documents:
        problem(api.get(path_of(document)), 404)

    documents[3] = specs.team("mixed", maxNodes=9)
    digest = expect(api.post("/v1/apply?dryRun=true", json=documents), 200)["digest"]
    other = [*documents[:3], specs.team("mixed", maxNodes=900)]
    assert problem(api.post("/v1/apply", json=other, params={"expectPlan": digest}), 409)["code"] == "plan-changed"
    items = expect(api.post("/v1/apply", json=documents, params={"expectPlan": digest, "set": "all"}), 202)["items"]
    assert [(item["kind"], "job" in item) for item in items] == [(it["kind"], it is cluster) for it in documents]

    for used in ("/v1/templates/mixed", "/v1/teams/mixed"):
        assert problem(api.delete(used), 409)["code"] == "in-use"
    assert "Hook mixed" in problem(api.delete("/v1/secrets/key"), 409)["detail"]
    assert "Hook mixed" in faults(api.put("/v1/secrets/key", content="short"))["value"]

    # What the request still holds keeps what it uses from being pruned.
    prune = "/v1/apply?set=all&prune=true&allowDestructive=true"
    assert problem(api.post(prune, json=[documents[0]]), 409)["code"] == "in-use"
    pruned = expect(api.post(prune, json=[specs.team("last")]), 202)["items"][1:]
    assert [(item["kind"], item["outcome"]) for item in pruned] == [
        (kind, "deleted") for kind in ("Cluster", "Hook", "Template", "Team")
    ]


def test_a_team_cannot_write_what_it_is_held_to_or_see_what_is_another_teams(stack):
    admin = stack.api
    own, other = admin.as_role("operator", "red"), admin.as_role("operator", "blue")
    definitions = [specs.team("red", maxNodes=1), specs.gke_template("for-red", teams=["red"])]
    expect(admin.as_role("admin", "red").post("/v1/apply?set=infra", json=definitions), 200)
    expect(own.put("/v1/secrets/key", content=SECRET), 200)
    own.define(hook("red", "for-red"))

    for document in definitions:
        for dry_run in ("true", "false"):
            problem(own.post("/v1/apply", json=[document], params={"dryRun": dry_run}), 403)
    problem(own.post("/v1/apply?set=infra&prune=true", json=[hook("red")]), 403)
    for path in ("/v1/teams/red", "/v1/templates/for-red", "/v1/hooks/red"):
        own.read(path)
        problem(other.get(path), 404)
        assert path.split("/")[3] not in json.dumps(other.items(path.rpartition("/")[0]))
    problem(other.post("/v1/templates/for-red/instantiate", json={"name": "x"}), 404)
    problem(other.put("/v1/hooks/red", json=hook("red")), 409)
    problem(other.put("/v1/hooks/blue", json=specs.merged(hook("blue"), {"metadata": {"team": "red"}})), 403)
    assert set(faults(other.put("/v1/hooks/blue", json=hook("blue", "for-red")))) == {"spec.template", "spec.secretRef"}


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (specs.team("bad", regions=["EU West"]), "spec.guardrails.regions[0]"),
        (specs.team("bad", maxNodes=-1), "spec.guardrails.maxNodes"),
        (specs.team("bad", trustedCidrs=["192.0.2.0/24"]), "spec.guardrails.trustedCidrs"),
        (hook("two--hyphens"), "metadata.name"),
        (hook("bad", repository=None), "spec.repository"),
        (hook("bad", source="generic", repository=None), "spec.secretRef"),
        (hook("bad", values={"note": "at ${event.commit}"}), "spec.values.note"),
        (hook("bad", values={"note": "${event.title}"}), "spec.values.note"),
        (hook("bad", values={"nodes": "${event.id}"}), "spec.values.nodes"),
        (hook("bad", values={"colour": "red"}), "spec.values.colour"),
    ],
)
def test_a_mistake_is_one_fault_in_its_place(stack, document, path):
    assert list(faults(stack.api.put(path_of(document), json=document))) == [path]


def test_the_examples_fit_the_served_schema_and_go_through_the_client(stack):
    api = stack.api
    for file in EXAMPLES.iterdir():
        jsonschema.validate(yaml.safe_load(file.read_text()), api.read("/schema.json"))
    assert stack.cli("validate", "-f", EXAMPLES).stdout.count("is valid") == 3
    expect(api.put("/v1/secrets/github-webhook?asTeam=shop", content=SECRET), 200)

    assert "guardrails.maxNodes: 40" in stack.cli("plan", "-f", EXAMPLES).stdout
    assert stack.cli("apply", "-f", EXAMPLES).stdout.split("\n")[:3] == [
        f"{name} created" for name in ("hook/shop", "team/shop", "template/preview")
    ]
    for collection, cell in [("teams", "maxLifetime"), ("templates", "commit,nodes"), ("hooks", "example/shop")]:
        assert cell in stack.cli("get", collection).stdout
    expect(api.post("/v1/templates/preview/instantiate?asTeam=shop", json={"name": "shop-dev"}), 202)
    for kind in ("mesh", "cluster"):
        stack.cli("delete", kind, "shop-dev", "--no-wait")

    assert "in-use" in stack.cli("delete", "template", "preview", succeeds=False).stderr
    assert stack.cli("delete", "-f", EXAMPLES).stdout.count("deleted") == 3
    problem(api.get("/v1/teams/shop"), 404)
