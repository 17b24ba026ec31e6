"""Writing, reading and listing documents. No worker runs, so jobs stay queued; each test uses names of its own."""

import pytest
import yaml

from harness import specs
from harness.api import expect, path_of, problem


@pytest.fixture(scope="module")
def api(module_stack):
    return module_stack.serve(role="api").api


def names(items):
    return [item["metadata"]["name"] for item in items]


def test_a_write_answers_with_its_job(api):
    answer = expect(api.put("/v1/clusters/first", json=specs.eks_cluster("first")), 202)
    assert (answer["kind"], answer["name"], answer["generation"]) == ("Cluster", "first", 1)
    assert answer["job"]["state"] == "queued"
    assert answer["job"]["url"].endswith(f"/v1/jobs/{answer['job']['id']}")
    assert api.job(answer["job"]["id"])["name"] == "first"


def test_get_gives_the_spec_as_sent_and_can_be_sent_back(api):
    cluster, mesh = specs.eks_cluster("round", labels={"tier": "gold"}), specs.mesh("round", member="round")
    for sent, job in zip((cluster, mesh), api.apply(cluster, mesh), strict=True):
        stored = api.read(path_of(sent))
        assert stored["spec"] == sent["spec"]
        assert stored["metadata"].items() >= sent["metadata"].items()
        assert stored["status"]["phase"] == "Provisioning"
        as_json = expect(api.put(path_of(sent), json=stored), 200)
        as_yaml = expect(api.send_yaml("PUT", path_of(sent), yaml.safe_dump(stored)), 200)
        assert as_json["job"]["id"] == as_yaml["job"]["id"] == job
        assert api.read(path_of(sent))["metadata"] == stored["metadata"]


def test_put_replaces_and_supersedes(api):
    first = api.submit(specs.eks_cluster("replaced"))
    untagged = specs.eks_cluster("replaced", tags=None)
    assert api.submit(untagged) != first
    stored = api.read("/v1/clusters/replaced")
    assert (stored["spec"], stored["metadata"]["generation"]) == (untagged["spec"], 2)
    assert api.job(first)["state"] == "cancelled"


def test_patch_merges(api):
    cluster = specs.eks_cluster("patched")
    api.submit(cluster)
    change = {"tags": {"purpose": None, "owner": "web"}, "eks": {"addons": {"coredns": None}}}
    headers = {"Content-Type": "application/merge-patch+json"}
    assert expect(api.patch(path_of(cluster), json={"spec": change}, headers=headers), 202)["generation"] == 2
    assert api.read(path_of(cluster))["spec"] == specs.merged(cluster["spec"], change)
    problem(api.patch("/v1/clusters/nowhere", json={"spec": change}, headers=headers), 404)


def test_post_creates_but_never_overwrites(api):
    cluster = specs.eks_cluster("posted")
    expect(api.post("/v1/clusters", json=cluster), 202)
    problem(api.post("/v1/clusters", json=specs.eks_cluster("posted", tags=None)), 409)
    assert api.read("/v1/clusters/posted")["spec"] == cluster["spec"]


def test_a_stale_generation_or_uid_is_refused(api):
    path = "/v1/clusters/guarded"
    api.submit(specs.eks_cluster("guarded"))
    api.submit(specs.eks_cluster("guarded-other"))
    read = api.read(path)
    expect(api.put(path, json=specs.merged(read, {"spec": {"tags": {"by": "first"}}})), 202)
    problem(api.put(path, json=specs.merged(read, {"spec": {"tags": {"by": "second"}}})), 409)

    foreign = api.read("/v1/clusters/guarded-other")["metadata"]["uid"]
    problem(api.put(path, json=specs.merged(api.read(path), {"metadata": {"uid": foreign}})), 409)
    assert api.read(path)["spec"]["tags"]["by"] == "first"


def test_a_stale_etag_is_refused(api):
    path = "/v1/clusters/tagged"
    api.submit(specs.eks_cluster("tagged"))
    unchanged = {"If-Match": api.get(path).headers["ETag"]}
    expect(api.put(path, json=specs.eks_cluster("tagged", tags={"by": "first"}), headers=unchanged), 202)
    problem(api.put(path, json=specs.eks_cluster("tagged", tags={"by": "second"}), headers=unchanged), 412)
    problem(api.delete(path, headers=unchanged), 412)
    assert api.read(path)["spec"]["tags"]["by"] == "first"


def test_lists_page_and_filter_by_label(api):
    paged = [f"page-{number}" for number in range(5)]
    api.apply(*(specs.eks_cluster(name, labels={"batch": "paged"}) for name in paged))
    api.submit(specs.eks_cluster("page-other", labels={"batch": "other"}))

    first = api.read("/v1/clusters", label="batch=paged", limit=2)
    assert len(first["items"]) == 2
    assert first["nextCursor"]
    assert sorted(names(api.items("/v1/clusters", label="batch=paged", limit=2))) == paged
    assert api.items("/v1/clusters", label="batch=none") == []
    assert api.items("/v1/jobs", limit=2) == api.items("/v1/jobs")


def test_a_member_can_be_deleted_only_after_its_mesh(api):
    cluster, mesh = specs.eks_cluster("member"), specs.mesh("holder", member="member")
    api.apply(cluster, mesh)
    assert "holder" in problem(api.delete(path_of(cluster)), 409)["detail"]
    api.start_deleting(mesh)
    api.start_deleting(cluster)
    assert api.read(path_of(cluster))["status"]["phase"] == "Deleting"


def test_an_object_that_is_being_deleted_takes_no_write(api):
    cluster = specs.eks_cluster("leaving")
    api.submit(cluster)
    api.start_deleting(cluster)
    problem(api.put(path_of(cluster), json=cluster), 409)


def test_a_cluster_that_is_not_there_yet_gives_no_access(api):
    api.submit(specs.eks_cluster("early"))
    problem(api.get("/v1/clusters/early/kubeconfig"), 409)
    problem(api.post("/v1/clusters/early/credentials", json={"role": "view"}), 409)
