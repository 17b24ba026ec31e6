"""What a cluster's users made in it, and beside it, when the cluster is deleted."""

import json

from harness import specs
from harness.api import expect, path_of
from harness.controllers import ZONE, Compute, classic_load_balancer, ebs_volume, nodes_group, tags
from harness.waiting import eventually

NLB = {
    "service.beta.kubernetes.io/aws-load-balancer-type": "external",
    "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip",
}
GATEWAY_KIND = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "gateways.gateway.networking.k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
    },
    "spec": {
        "group": "gateway.networking.k8s.io",
        "scope": "Namespaced",
        "names": {"plural": "gateways", "kind": "Gateway"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}


def service(name="web"):
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "annotations": NLB}, "spec": spec}


def ingress(controller):
    spec = {"ingressClassName": controller, "defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec}


def create(kube, *objects):
    kube.run("kubectl", "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def expose(kube, *objects):
    create(kube, *objects)
    for item in objects:
        kind, name = item["kind"], item["metadata"]["name"]
        eventually(lambda: kube.get(kind, name)["status"]["loadBalancer"].get("ingress"), f"the address of {kind}")  # noqa: B023


def silence(stack):
    endpoint = stack.api.read("/v1/clusters/shop")["status"]["outputs"]["endpoint"]
    stack.cloud.api_server(endpoint).set_faults(down=True)


def delete_with_volumes(api, cluster):
    return expect(api.delete(path_of(cluster), params={"deleteVolumes": "true"}), 202)["job"]["id"]


def ids(cloud):
    return {item["id"] for item in cloud.inventory()}


def test_eks_controllers_take_down_their_own_and_volumes_are_kept(stack):
    api, cloud = stack.serve(settle_time="10s").api, stack.cloud
    api.provision(specs.eks_cluster())
    kube = stack.kube("shop")
    create(kube, GATEWAY_KIND)
    expose(kube, service(), ingress("alb"))
    held = {"name": "edge", "finalizers": ["example.com/slow"]}
    create(kube, {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": held})
    volume = ebs_volume(cloud, "data")

    job = api.start_deleting(specs.eks_cluster())
    api.wait_for_step(job, lambda step: "of Gateway default/edge to go" in (step.get("message") or ""), "the Gateway")
    assert not cloud.inventory("elasticloadbalancing:loadbalancer")

    def make_again():
        return kube.attempt("kubectl", "create", "--dry-run=server", "-f", "-", stdin=json.dumps(service())).stderr

    eventually(lambda: "the cluster is being deleted" in make_again(), "the refusal of a new load balancer")
    kube.run("kubectl", "patch", "gateway", "edge", "--type=merge", '--patch={"metadata":{"finalizers":null}}')
    printed = stack.cli("job", job, "--follow").stdout.splitlines()[-1]

    (warning,) = api.wait(job)["warnings"]
    assert f"{volume} (5 GiB, claim default/data)" in warning
    assert printed == f"warning: {warning}"
    assert ids(cloud) == {volume}


def test_a_dead_eks_cluster_goes_with_its_mesh_its_load_balancers_and_only_its_own_volumes(stack):
    api, cloud = stack.serve().api, stack.cloud
    others = {ebs_volume(cloud, "of-an-earlier-namesake")}
    api.provision(specs.eks_cluster(), specs.mesh())
    expose(stack.kube("shop"), service(), ingress("alb"))
    others.add(ebs_volume(cloud, "data", cluster="shop-2"))
    ebs_volume(cloud, "data")
    subnet = api.read("/v1/clusters/shop")["status"]["outputs"]["privateSubnets"][0]
    classic, _ = classic_load_balancer(cloud, subnet, nodes_group(cloud))
    assert len(cloud.inventory("elasticloadbalancing:loadbalancer")) == 3
    assert classic in ids(cloud)
    silence(stack)

    mesh_job = api.start_deleting(specs.mesh())
    (warning,) = api.wait(delete_with_volumes(api, specs.eks_cluster()))["warnings"]
    api.wait(mesh_job)
    assert "could not be asked" in warning
    assert ids(cloud) == others


def test_on_aws_what_blocks_a_delete_is_named_and_left_alone(light_stack):
    api, cloud = light_stack.serve().api, light_stack.cloud
    cluster, ec2 = specs.eks_cluster(eks={"loadBalancerController": None}), cloud.aws("ec2")
    api.provision(cluster)
    outputs = api.read(path_of(cluster))["status"]["outputs"]
    nodes, subnet = nodes_group(cloud), outputs["privateSubnets"][0]

    def interface(description, group):
        made = ec2.create_network_interface(SubnetId=subnet, Description=description, Groups=[group])
        return made["NetworkInterface"]["NetworkInterfaceId"]

    def group(name):
        marked = tags("security-group", {"kubernetes.io/cluster/shop": "owned"})
        return ec2.create_security_group(
            VpcId=outputs["vpcId"], GroupName=name, Description=name, TagSpecifications=marked
        )["GroupId"]

    leaked, database = interface("aws-K8S-i-0123456789abcdef0", nodes), interface("the database", nodes)
    own_group = group("mine")
    with_own_group, _ = classic_load_balancer(cloud, subnet, group=own_group)
    of_another, its_group = classic_load_balancer(cloud, subnet, cluster="other")

    job = api.start_deleting(cluster)

    def named(text):
        api.wait_for_step(job, lambda step: text in (step.get("message") or ""), f"a step that names {text}")

    named(f"{database} (the database)")
    assert not {leaked, with_own_group} & ids(cloud)
    ec2.delete_network_interface(NetworkInterfaceId=database)
    named(f"ELB {of_another}")
    cloud.aws("elb").delete_load_balancer(LoadBalancerName=of_another)
    eventually(lambda: not cloud.inventory("ec2:network-interface"), "its interface to go")
    ec2.delete_security_group(GroupId=its_group)

    light_stack.replicas[0].stop()
    api = light_stack.serve(max_wait="5s").api
    assert own_group in api.wait(job, "failed")["error"]["message"]
    ec2.delete_security_group(GroupId=own_group)
    api.wait(api.retry(job))
    assert not cloud.inventory()


def test_a_dead_gke_cluster_goes_with_its_load_balancers_and_what_blocks_it_is_named(stack):
    api, compute, cluster = stack.serve().api, Compute(stack), specs.small_gke_cluster()
    api.provision(cluster)
    expose(stack.kube("shop"), service())
    network, nodes = compute.place_of("shop")
    compute.ingress("shop", "b74c81ed5ad4dc2c", "dh9u9nk2")
    compute.gateway("shop", "b74c81ed5ad4dc2c", "nv9e")
    compute.make(f"{ZONE}/networkEndpointGroups", "standalone", {"cluster-uid": "0a1b"}, network=network)
    disk, own_rule = compute.disk("data"), compute.rule("allow-ssh", network, nodes)
    silence(stack)

    job = api.start_deleting(cluster)
    assert "allow-ssh" in api.wait(job, "failed")["error"]["message"]
    compute.remove(own_rule)
    warnings = api.wait(api.retry(job))["warnings"]
    assert any(f"{disk} (5 GiB, claim default/data)" in warning for warning in warnings)
    assert ids(stack.cloud) == {disk}


def test_in_a_shared_gke_network_only_the_clusters_own_things_go(light_stack):
    api, cloud, compute = light_stack.serve().api, light_stack.cloud, Compute(light_stack)
    shared = {"existing": {"network": "default", "subnetwork": "default"}}
    shop, other = (specs.small_gke_cluster(name, network=shared, privateNodes=False) for name in ("shop", "other"))
    compute.disk("of-an-earlier-namesake")
    api.provision(other)
    compute.ingress("other", "6c90c323237f439e", "woxipstn")
    compute.gateway("other", "6c90c323237f439e", "silh")
    compute.disk("theirs", "other")
    before = ids(cloud)

    api.provision(shop)
    compute.ingress("shop", "b74c81ed5ad4dc2c", "dh9u9nk2")
    compute.gateway("shop", "b74c81ed5ad4dc2c", "nv9e")
    compute.disk("data")
    api.wait(delete_with_volumes(api, shop))
    assert ids(cloud) == before
