"""What a write may do, given the other objects and writers. Tests that share `api` use names of their own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import specs
from harness.api import expect, faults, path_of, problem


@pytest.fixture(scope="module")
def api(module_stack):
    return module_stack.serve(role="api").api


def at_once(send, inputs):
    with ThreadPoolExecutor(len(inputs)) as pool:
        return list(pool.map(send, inputs))


def test_a_dry_run_gives_plans_and_stores_nothing(api):
    documents = [specs.eks_cluster("dry"), specs.mesh("dry", member="dry")]
    for item in expect(api.post("/v1/apply?dryRun=true", json=documents), 200)["items"]:
        assert "job" not in item
        assert {change["action"] for change in item["plan"]["changes"]} == {"create"}
    problem(api.get("/v1/clusters/dry"), 404)
    assert api.items("/v1/jobs", name="dry") == []


def test_a_dry_run_leaves_the_running_job_alone(api):
    cluster = specs.eks_cluster("undisturbed")
    job = api.submit(cluster)
    before = api.read(path_of(cluster))
    expect(api.patch(path_of(cluster), params={"dryRun": True}, json={"spec": {"tags": None}}), 200)
    assert "plan" in expect(api.delete(path_of(cluster), params={"dryRun": True}), 200)
    assert api.read(path_of(cluster)) == before
    assert api.job(job)["state"] == "queued"


@pytest.mark.parametrize("query", ["dryrun=true", "dry_run=true", "dryRun", "dryRun=yes", "dryRun=true&dryRun=false"])
def test_a_mistyped_dry_run_applies_nothing(api, query):
    problem(api.post(f"/v1/apply?{query}", json=specs.eks_cluster("mistyped")), 400)
    problem(api.get("/v1/clusters/mistyped"), 404)


def test_only_the_reviewed_plan_is_applied(api):
    cluster, mesh = specs.eks_cluster("reviewed"), specs.mesh("reviewed", member="reviewed")
    reviewed = {"expectPlan": expect(api.post("/v1/apply?dryRun=true", json=[cluster, mesh]), 200)["digest"]}
    altered = [specs.eks_cluster("reviewed", tags={"purpose": "other"}), mesh]
    assert problem(api.post("/v1/apply", params=reviewed, json=altered), 409)["code"] == "plan-changed"
    problem(api.get(path_of(cluster)), 404)
    expect(api.post("/v1/apply", params=reviewed, json=[mesh, cluster]), 202)


def test_one_documents_plan_holds_on_either_route(api):
    cluster = specs.eks_cluster("single")
    plan = expect(api.put(path_of(cluster), params={"dryRun": True}, json=cluster), 200)["plan"]
    expect(api.post("/v1/apply", params={"expectPlan": plan["digest"]}, json=cluster), 202)


def test_labels_alone_start_no_job(api):
    path = "/v1/clusters/labelled"
    job = api.submit(specs.eks_cluster("labelled"))
    tag = api.get(path).headers["ETag"]
    answer = expect(api.patch(path, json={"metadata": {"labels": {"colour": "teal", "size": "s"}}}), 200)
    assert (answer["outcome"], answer["generation"], answer["job"]["id"]) == ("relabelled", 1, job)
    assert api.get(path).headers["ETag"] != tag
    assert len(api.items("/v1/clusters", label=["colour=teal", "size=s"])) == 1
    assert api.items("/v1/clusters", label="colour=teal,size=l") == []
    assert [found["id"] for found in api.items("/v1/jobs", label="colour=teal")] == [job]


def test_a_repeated_write_restarts_only_a_stopped_job(api):
    cluster = specs.eks_cluster("repeated")
    for repeat in (lambda: api.put(path_of(cluster), json=cluster), lambda: api.delete(path_of(cluster))):
        job = expect(repeat(), 202)["job"]["id"]
        assert expect(repeat(), 200)["job"]["id"] == job
        expect(api.post(f"/v1/jobs/{job}/cancel"), 202)
        assert api.read(path_of(cluster))["status"]["phase"] == "Failed"
        again = expect(repeat(), 202)
        assert (again["outcome"], again["generation"]) == ("restarted", 1)
        assert problem(api.post(f"/v1/jobs/{job}/retry"), 409)["code"] == "job-outdated"


def test_a_delete_can_name_the_generation_it_means(api):
    api.submit(specs.eks_cluster("meant"))
    assert problem(api.delete("/v1/clusters/meant?generation=2"), 409)["code"] == "stale"
    expect(api.delete("/v1/clusters/meant?generation=1"), 202)


@pytest.mark.parametrize("action", ["drift-check", "repair", "refresh"])
def test_an_action_queues_unless_the_object_is_being_deleted(api, action):
    cluster = specs.eks_cluster(action)
    first = api.submit(cluster)
    job = expect(api.post(f"{path_of(cluster)}/{action}"), 202)["job"]["id"]
    assert (api.job(job)["action"], api.job(first)["state"]) == (action, "queued")
    api.start_deleting(cluster)
    assert problem(api.post(f"{path_of(cluster)}/{action}"), 409)["code"] == "deleting"


def test_the_team_cannot_change(api):
    api.submit(specs.eks_cluster("owned"))
    assert "metadata.team" in faults(api.patch("/v1/clusters/owned", json={"metadata": {"team": "other"}}))


def test_a_mistyped_member_gets_a_suggestion(api):
    api.submit(specs.eks_cluster("warehouse"))
    found = faults(api.post("/v1/meshes", json=specs.mesh("typo", member="warehuose")))
    assert "did you mean warehouse" in found["spec.members.warehuose"]


def test_a_cluster_on_its_way_out_cannot_join(api):
    api.submit(specs.eks_cluster("going"))
    api.start_deleting(specs.eks_cluster("going"))
    assert "deleted" in faults(api.post("/v1/meshes", json=specs.mesh("late", member="going")))["spec.members.going"]


def test_a_member_cannot_be_edited_out_of_its_meshs_range(api):
    api.apply(specs.eks_cluster("ranged"), specs.mesh("strict", member="ranged"))
    assert "strict" in faults(api.patch("/v1/clusters/ranged", json={"spec": {"version": "1.30"}}))["spec.version"]


def test_a_dropped_member_can_be_deleted_but_cannot_join_another_mesh_yet(api):
    api.apply(specs.eks_cluster("dropped"), specs.eks_cluster("successor"), specs.mesh("moving", member="dropped"))
    assert api.read("/v1/clusters/dropped")["status"]["mesh"] == "moving"
    api.submit(specs.mesh("moving", member="successor"))
    assert "moving" in faults(api.post("/v1/meshes", json=specs.mesh("next", member="dropped")))["spec.members.dropped"]
    expect(api.delete("/v1/clusters/dropped"), 202)


def test_a_cloud_name_is_taken_only_in_its_region(api):
    api.submit(specs.eks_cluster("original"))
    twin = specs.eks_cluster("twin", cloudName="original")
    assert "original" in faults(api.post("/v1/clusters", json=twin))["spec.cloudName"]
    api.submit(specs.merged(twin, {"spec": {"eks": {"region": "eu-west-1"}}}))


def test_racing_writers_of_one_document_share_one_job(api):
    answers = at_once(lambda cluster: api.put(path_of(cluster), json=cluster), [specs.eks_cluster("raced")] * 8)
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [202]
    assert len(api.items("/v1/jobs", name="raced")) == 1


def test_of_racing_claims_one_wins(api):
    api.submit(specs.eks_cluster("wanted"))
    meshes = [specs.mesh(f"suitor-{number}", member="wanted") for number in range(6)]
    clusters = [specs.eks_cluster(f"alias-{number}", cloudName="coveted") for number in range(6)]
    for rivals in (meshes, clusters):
        answers = at_once(lambda document: api.post("/v1/apply", json=document), rivals)
        assert sorted(answer.status_code for answer in answers) == [202] + [422] * 5


def test_racing_patches_lose_nothing(api):
    path, tags = "/v1/clusters/shared", [f"tag-{number}" for number in range(8)]
    api.submit(specs.eks_cluster("shared", tags=None))
    for answer in at_once(lambda tag: api.patch(path, json={"spec": {"tags": {tag: "set"}}}), tags):
        expect(answer, 202)
    assert sorted(api.read(path)["spec"]["tags"]) == tags
    assert len(api.items("/v1/jobs", name="shared", state="queued")) == 1


def test_applies_in_opposite_orders_do_not_deadlock(api):
    def batch(number):
        clusters = [specs.eks_cluster(f"crossed-{name}", tags={"round": str(number)}) for name in "abc"]
        return clusters[:: 1 if number % 2 else -1]

    for answer in at_once(lambda number: api.post("/v1/apply", json=batch(number)), range(6)):
        expect(answer, 202)
    assert len({api.read(f"/v1/clusters/crossed-{name}")["spec"]["tags"]["round"] for name in "abc"}) == 1


def test_a_destructive_edit_must_be_allowed(stack):
    api, path = stack.serve().api, "/v1/clusters/shop"
    stack.cloud.refuse("eks:CreateCluster")
    api.wait(api.submit(specs.eks_cluster()), "failed")
    moved = {"spec": {"eks": {"network": {"create": {"cidr": "10.9.0.0/16"}}}}}
    changes = expect(api.patch(path, params={"dryRun": True}, json=moved), 200)["plan"]["changes"]
    (vpc,) = [change for change in changes if change["resource"] == "network/vpc"]
    assert (vpc["action"], vpc["impact"]) == ("replace", "destructive")

    refusal = problem(api.patch(path, json=moved), 409)
    assert refusal["code"] == "destructive"
    assert "network/vpc" in refusal["detail"]
    assert api.read(path)["metadata"]["generation"] == 1
    expect(api.patch(path, params={"allowDestructive": True}, json=moved), 202)
