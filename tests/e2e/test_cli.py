"""The client commands."""

import json

import pytest
import yaml

from harness import specs


@pytest.fixture
def idle(stack):
    """A stack without workers."""
    stack.serve(role="api")
    return stack


def test_from_apply_to_delete(stack):
    api, example = stack.serve().api, specs.EXAMPLES / "eks-istio.yaml"
    assert "network/vpc" in shown(stack.cli("apply", "-f", example))
    assert api.read("/v1/meshes/shop")["status"]["phase"] == "Ready"
    for collection in ("clusters", "meshes"):
        (row,) = [line for line in stack.cli("get", collection).stdout.splitlines() if "shop" in line]
        assert "Ready" in row

    admin = stack.kube_from(stack.cli("kubeconfig", "shop", "--role", "admin").stdout)
    assert "istiod" in admin.releases()
    assert "exec" in yaml.safe_load(stack.cli("kubeconfig", "shop").stdout)["users"][0]["user"]
    assert "mesh" in stack.cli("delete", "cluster", "shop", succeeds=False).stderr.lower()

    stack.cli("delete", "-f", example)
    assert api.items("/v1/clusters") == []
    assert stack.cloud.inventory() == []


def test_a_failed_job_fails_the_command_and_says_why(stack, tmp_path):
    api = stack.serve().api
    stack.cloud.refuse("eks:CreateCluster", message="Not in this account.")
    file = specs.write(tmp_path / "shop.yaml", specs.eks_cluster())
    assert "Not in this account." in shown(stack.cli("apply", "-f", file, succeeds=False))
    (job,) = api.items("/v1/jobs")
    assert "Not in this account." in shown(stack.cli("job", job["id"], "--follow", succeeds=False))
    stack.cli("delete", "cluster", "shop")
    assert stack.cloud.inventory() == []


def test_get_prints_what_the_api_answers(idle, tmp_path):
    idle.cli("apply", "-f", specs.write(tmp_path / "shop.yaml", specs.eks_cluster()), "--no-wait")
    stored = idle.api.read("/v1/clusters/shop")
    assert json.loads(idle.cli("get", "clusters", "shop", "-o", "json").stdout) == stored
    assert json.loads(idle.cli("get", "clusters", "-o", "json").stdout)["items"] == [stored]

    exported = tmp_path / "exported.yaml"
    exported.write_text(idle.cli("get", "clusters", "shop", "-o", "yaml").stdout)
    assert yaml.safe_load(exported.read_text())["spec"] == stored["spec"]
    idle.cli("apply", "-f", exported, "--no-wait")
    assert idle.api.read("/v1/clusters/shop")["metadata"] == stored["metadata"]


def test_jobs_can_be_shown_cancelled_and_retried(idle):
    job = idle.api.submit(specs.eks_cluster())
    assert [item["id"] for item in json.loads(idle.cli("get", "jobs", "-o", "json").stdout)["items"]] == [job]
    assert "queued" in idle.cli("job", job).stdout.lower()
    idle.cli("job", "cancel", job)
    assert idle.api.job(job)["state"] == "cancelled"
    idle.cli("job", "retry", job)
    assert {item["state"] for item in idle.api.items("/v1/jobs")} & {"queued", "running"}


def test_errors_are_explained(idle, tmp_path):
    file = specs.write(tmp_path / "shop.yaml", specs.eks_cluster(verison="1.35", eks={"adons": {}}))
    refused = idle.cli("apply", "-f", file, succeeds=False).stderr
    assert "spec.verison" in refused
    assert "spec.eks.adons" in refused
    assert "missing.yaml" in idle.cli("apply", "-f", tmp_path / "missing.yaml", succeeds=False).stderr
    assert "nowhere" in idle.cli("get", "clusters", "nowhere", succeeds=False).stderr
    assert "token" in idle.cli("get", "clusters", env={"MESHWRIGHT_TOKEN": "wrong"}, succeeds=False).stderr.lower()

    (service,) = idle.replicas
    service.stop()
    assert service.url in idle.cli("get", "clusters", succeeds=False).stderr


def shown(done):
    return done.stdout + done.stderr
