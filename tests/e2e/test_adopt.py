"""Clusters that the aws CLI and OpenTofu made are adopted, and then changed, upgraded, meshed and deleted."""

import json
import subprocess

import pytest

from devtools.daemon import local_environment
from devtools.paths import ROOT
from harness import specs
from harness.api import expect, path_of, problem
from harness.tofu import Tofu
from harness.waiting import eventually

ON_EKS = {"eks": {"region": "us-west-2"}}
ON_GKE = {"gke": {"project": "example-project", "location": "us-central1-a"}}
GKE = "/v1/projects/example-project/locations/us-central1-a/clusters/shop"
CONFIGURATIONS = ROOT / "tests" / "tofu"


def adopt(stack, place):
    """Gives the document, having checked that adopting changed nothing but marks, and left nothing to do."""
    api, seen = stack.api, stack.cloud.calls()[-1]["seq"]
    foreseen = expect(api.post("/v1/clusters/shop/adopt?dryRun=true", json=place), 200)["document"]
    problem(api.get("/v1/clusters/shop"), 404)
    answer = expect(api.post("/v1/clusters/shop/adopt", json=place), 202)
    api.wait(answer["job"]["id"])
    changes = {call["operation"] for call in stack.cloud.calls(after=seen, mutating=True)}
    assert changes in ({"eks:TagResource"}, {"container.projects.locations.clusters.setResourceLabels"})

    document = answer["document"]
    assert document == foreseen
    assert expect(api.put(path_of(document), json=document, params={"dryRun": "true"}), 200)["plan"]["changes"] == []
    api.wait(expect(api.post("/v1/clusters/shop/drift-check"), 202)["job"]["id"])
    assert api.read("/v1/clusters/shop")["status"]["drift"] == []
    assert (
        "belongs to" in problem(api.post("/v1/clusters/twice/adopt", json=place | {"cloudName": "shop"}), 422)["detail"]
    )
    return document


def made_with_the_aws_cli(cloud):
    def aws(*arguments):
        env = {**local_environment(), **cloud.env}
        return subprocess.run(["aws", *arguments], env=env, capture_output=True, text=True).returncode == 0

    def role(name, service, *policies):
        statement = {
            "Effect": "Allow",
            "Action": "sts:AssumeRole",
            "Principal": {"Service": f"{service}.amazonaws.com"},
        }
        trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
        for policy in policies:
            iam.attach_role_policy(RoleName=name, PolicyArn=f"arn:aws:iam::aws:policy/{policy}")
        return arn

    iam, eks = cloud.aws("iam"), cloud.aws("eks")
    subnets = [subnet["SubnetId"] for subnet in cloud.aws("ec2").describe_subnets()["Subnets"][:2]]
    cloud.aws("ec2").create_tags(Resources=subnets, Tags=[{"Key": "kubernetes.io/role/elb", "Value": "1"}])
    own = role("own", "eks", "AmazonEKSClusterPolicy")
    nodes = role(
        "nodes", "ec2", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"
    )
    cluster = ["--name=shop", "--kubernetes-version=1.34", f"--role-arn={own}", "--tags=team=web"]
    cluster.append(f"--resources-vpc-config=subnetIds={','.join(subnets)}")
    eventually(lambda: aws("eks", "create-cluster", *cluster), "EKS to see the role")
    eventually(lambda: eks.describe_cluster(name="shop")["cluster"]["status"] == "ACTIVE", "the cluster")
    group = {"clusterName": "shop", "nodegroupName": "old"}
    assert aws(
        "eks",
        "create-nodegroup",
        "--cluster-name=shop",
        "--nodegroup-name=old",
        f"--node-role={nodes}",
        "--subnets",
        *subnets,
    )
    eventually(lambda: eks.describe_nodegroup(**group)["nodegroup"]["status"] == "ACTIVE", "the nodes")
    return group


def test_an_eks_cluster_from_the_aws_cli_is_changed_upgraded_meshed_and_deleted(stack):
    api, eks = stack.serve().api, stack.cloud.aws("eks")
    group = made_with_the_aws_cli(stack.cloud)
    document = adopt(stack, ON_EKS)
    assert document["spec"]["tags"] == {"team": "web"}

    edit = {"version": "1.35", "eks": {"managedNodeGroups": {"old": {"size": {"max": 7}, "labels": {"tier": "web"}}}}}
    api.provision(specs.merged(document, {"spec": edit}))
    nodes = eks.describe_nodegroup(**group)["nodegroup"]
    assert (nodes["version"], nodes["scalingConfig"]["maxSize"], nodes["labels"]["tier"]) == ("1.35", 7, "web")
    assert eks.describe_cluster(name="shop")["cluster"]["version"] == "1.35"

    api.provision(specs.mesh())
    assert api.read("/v1/meshes/shop")["status"]["outputs"]["gateways"]["shop"]["istio-ingress"]["address"]
    api.remove(document, specs.mesh())
    assert sorted(item["type"] for item in stack.cloud.inventory()) == ["iam:role", "iam:role"]


def test_an_eks_cluster_from_opentofu_keeps_its_network_and_roles(light_stack, tmp_path):
    api, cloud = light_stack.serve().api, light_stack.cloud
    Tofu(tmp_path, cloud, (CONFIGURATIONS / "eks.tf").read_text()).apply()
    theirs = {item["id"] for item in cloud.inventory() if item["type"] in ("ec2:vpc", "ec2:subnet", "iam:role")}
    document = adopt(light_stack, ON_EKS)
    assert set(document["spec"]["eks"]["addons"]) == {"coredns", "kube-proxy", "vpc-cni"}

    before = cloud.aws("eks").describe_addon(clusterName="shop", addonName="kube-proxy")["addon"]["addonVersion"]
    api.provision(specs.merged(document, {"spec": {"version": "1.36"}}))
    assert cloud.aws("eks").describe_addon(clusterName="shop", addonName="kube-proxy")["addon"]["addonVersion"] > before
    api.remove(document)
    assert cloud.inventory("eks:cluster") == []
    assert theirs <= {item["id"] for item in cloud.inventory()}


def test_a_gke_cluster_from_opentofu_is_changed_upgraded_meshed_and_deleted(stack, tmp_path):
    api, google = stack.serve().api, stack.cloud.google
    Tofu(tmp_path, stack.cloud, (CONFIGURATIONS / "gke.tf").read_text()).apply()
    document = adopt(stack, ON_GKE)

    edit = {"version": "1.36", "gke": {"nodePools": {"main": {"sizePerZone": {"min": 1, "max": 4}}}}}
    api.provision(specs.merged(document, {"spec": edit}))
    (pool,) = google.get(GKE)["nodePools"]
    assert (pool["name"], pool["version"][:4], pool["autoscaling"]["maxNodeCount"]) == ("main", "1.36", 4)

    api.provision(specs.mesh())
    api.remove(document, specs.mesh())
    assert stack.cloud.inventory() == []


def test_a_spec_that_does_not_describe_the_cluster_takes_nothing_over(light_stack):
    api, cloud = light_stack.serve().api, light_stack.cloud
    made = {"name": "shop", "initialNodeCount": 1}
    cloud.google.wait(cloud.google.post(GKE.removesuffix("/shop"), {"cluster": made}))
    document = expect(api.post("/v1/clusters/shop/adopt?dryRun=true", json=ON_GKE), 200)["document"]
    seen = cloud.calls()[-1]["seq"]

    error = api.wait(api.submit(specs.merged(document, {"spec": {"gke": {"legacyAbac": True}}})), "failed")["error"]
    assert (error["code"], "legacyAbac" in error["message"]) == ("NotAsDescribed", True)
    api.remove(document)
    assert cloud.calls(after=seen, mutating=True) == []


@pytest.mark.parametrize("place", [ON_EKS, ON_GKE, {}, ON_EKS | ON_GKE, {"eks": {"region": "a.b/"}}])
def test_what_is_not_there_cannot_be_adopted(light_module_stack, place):
    api = light_module_stack.api if light_module_stack.replicas else light_module_stack.serve(role="api").api
    problem(api.post("/v1/clusters/shop/adopt", json=place), 422)
