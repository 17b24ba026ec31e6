"""What an EKS cluster's users made in it, and beside it, when the cluster is deleted."""

from harness import specs
from harness.api import path_of
from harness.controllers import (
    classic_load_balancer,
    ebs_volume,
    network_load_balancer,
    nodes_group,
    rule_for_targets,
    tags,
)
from harness.exposure import create, expose, gateway, ingress, install_gateway_api, refusal_of, service, silence
from harness.waiting import eventually

LOAD_BALANCER = "elasticloadbalancing:loadbalancer"


def expose_in_every_way(stack):
    kube, before = stack.kube("shop"), len(stack.cloud.inventory(LOAD_BALANCER))
    install_gateway_api(kube, "gateway.k8s.aws/alb")
    # The controller looks for the Gateway API only when it starts.
    controller = ("--namespace=kube-system", "deployment/aws-load-balancer-controller")
    kube.run("kubectl", "rollout", "restart", *controller)
    kube.run("kubectl", "rollout", "status", *controller)
    create(kube, service("on-a-node-port", type="NodePort"))
    expose(kube, service(), ingress("alb"), gateway())
    eventually(lambda: len(stack.cloud.inventory(LOAD_BALANCER)) == before + 4, "a load balancer for each")
    return kube


def test_controllers_take_down_their_own_and_volumes_are_kept(stack):
    api, cloud = stack.serve(settle_time="60s").api, stack.cloud
    api.provision(specs.eks_cluster())
    kube = expose_in_every_way(stack)
    create(kube, gateway("slow", "another", finalizers=["example.com/slow"]))
    volume = ebs_volume(cloud, "data")

    job = api.start_deleting(specs.eks_cluster())
    api.wait_for_step(
        job, lambda step: "of Gateway default/slow to be deleted" in (step.get("message") or ""), "the Gateway"
    )
    assert not cloud.inventory(LOAD_BALANCER)
    for item in (service(), service(type="NodePort"), ingress("alb"), gateway()):
        eventually(lambda item=item: "the cluster is being deleted" in refusal_of(kube, item), "a refusal")
    assert refusal_of(kube, service(type="NodePort") | {"metadata": {"name": "plain"}}) == ""
    kube.run("kubectl", "patch", "gateway", "slow", "--type=merge", '--patch={"metadata":{"finalizers":null}}')
    printed = stack.cli("job", job, "--follow").stdout.splitlines()[-1]

    (warning,) = api.wait(job)["warnings"]
    assert f"{volume} (5 GiB, claim default/data)" in warning
    assert printed == f"warning: {warning}"
    assert cloud.ids() == {volume}


def test_a_dead_cluster_goes_with_its_mesh_its_load_balancers_and_only_its_own_volumes(stack):
    api, cloud = stack.serve().api, stack.cloud
    others = {ebs_volume(cloud, "of-an-earlier-namesake")}
    api.provision(specs.eks_cluster(), specs.mesh())
    expose_in_every_way(stack)
    others.add(ebs_volume(cloud, "data", cluster="shop-2"))
    ebs_volume(cloud, "data")
    subnet = api.read("/v1/clusters/shop")["status"]["outputs"]["privateSubnets"][0]
    classic, _ = classic_load_balancer(cloud, subnet, nodes_group(cloud))
    assert classic in cloud.ids()
    silence(stack)

    mesh_job = api.start_deleting(specs.mesh())
    (warning,) = api.wait(api.start_deleting(specs.eks_cluster(), deleteVolumes="true"))["warnings"]
    api.wait(mesh_job)
    assert "could not be asked" in warning
    assert cloud.ids() == others


def test_what_blocks_a_delete_is_named_and_left_alone(light_stack):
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
    assert not {leaked, with_own_group} & cloud.ids()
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


def test_a_load_balancer_that_aws_holds_is_named_and_keeps_no_other_alive(light_stack):
    api, cloud = light_stack.serve().api, light_stack.cloud
    cluster, ec2, elb = specs.eks_cluster(eks={"loadBalancerController": None}), cloud.aws("ec2"), cloud.aws("elbv2")
    api.provision(cluster)
    subnet = api.read(path_of(cluster))["status"]["outputs"]["privateSubnets"][0]
    published, protected, _ = (network_load_balancer(cloud, subnet, nodes_group(cloud), port) for port in (1, 2, 3))
    made = ec2.create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[published])
    endpoint_service = made["ServiceConfiguration"]["ServiceId"]

    def protect(value):
        attributes = [{"Key": "deletion_protection.enabled", "Value": value}]
        elb.modify_load_balancer_attributes(LoadBalancerArn=protected, Attributes=attributes)

    protect("true")
    job = api.start_deleting(cluster)
    api.wait_for_step(job, lambda step: endpoint_service in (step.get("message") or ""), "the endpoint service's id")
    assert {item["id"] for item in cloud.inventory(LOAD_BALANCER)} == {published, protected}
    ec2.delete_vpc_endpoint_service_configurations(ServiceIds=[endpoint_service])
    assert f"{protected}' cannot be deleted because deletion protection" in api.wait(job, "failed")["error"]["message"]
    protect("false")
    api.wait(api.retry(job))
    assert not cloud.inventory()


def test_a_rule_that_names_no_cluster_stays_in_a_group_that_serves_others_too(light_stack):
    api, cloud, ec2 = light_stack.serve().api, light_stack.cloud, light_stack.cloud.aws("ec2")
    api.provision(specs.eks_cluster(eks={"loadBalancerController": None}))
    outputs = api.read("/v1/clusters/shop")["status"]["outputs"]
    free, in_use, marked = (
        ec2.create_security_group(VpcId=outputs["vpcId"], GroupName=name, Description=name)["GroupId"]
        for name in ("free", "in-use", "marked")
    )
    ec2.create_network_interface(SubnetId=outputs["privateSubnets"][0], Groups=[in_use])
    ec2.create_tags(Resources=[marked], Tags=[{"Key": "kubernetes.io/cluster/other", "Value": "shared"}])
    lent = {"loadBalancerController": None, "firewall": {"controlPlane": {"securityGroups": [free, in_use, marked]}}}
    api.provision(specs.eks_cluster(eks=lent))
    _, *kept = (rule_for_targets(cloud, group) for group in (free, in_use, marked))

    job = api.start_deleting(specs.eks_cluster())
    step = api.wait_for_step(job, lambda step: "were kept" in (step.get("message") or ""), "the rules that stay")
    assert set(step["message"].partition(": ")[2].split(", ")) == set(kept)
    of_groups = [{"Name": "group-id", "Values": [free, in_use, marked]}]
    rules = ec2.describe_security_group_rules(Filters=of_groups)["SecurityGroupRules"]
    assert {rule["SecurityGroupRuleId"] for rule in rules if not rule["IsEgress"]} == set(kept)
