"""What a cluster's controllers and drivers make in AWS, where the sandbox does not simulate them."""

import secrets
import time


def tags(kind, pairs):
    return [{"ResourceType": kind, "Tags": _listed(pairs)}]


def ebs_volume(cloud, claim, cluster="shop", mark="CSIVolumeName"):
    """As a driver makes it, with its `mark`. EC2 tells the time in whole seconds."""
    time.sleep(1)
    made_for = {
        f"kubernetes.io/cluster/{cluster}": "owned",
        mark: f"pvc-{claim}",
        "kubernetes.io/created-for/pvc/namespace": "default",
        "kubernetes.io/created-for/pvc/name": claim,
    }
    made = cloud.aws("ec2").create_volume(
        AvailabilityZone="us-west-2a", Size=5, TagSpecifications=tags("volume", made_for)
    )
    return made["VolumeId"]


def _service_tags(cluster):
    return {f"kubernetes.io/cluster/{cluster}": "owned", "kubernetes.io/service-name": "default/old"}


def _listed(pairs):
    return [{"Key": key, "Value": value} for key, value in pairs.items()]


def classic_load_balancer(cloud, subnet, nodes=None, cluster="shop", group=None):
    """As Kubernetes' own controller makes it, with a `group` that the Service names or else with one of its own.

    Gives its name and its group.
    """
    ec2, name = cloud.aws("ec2"), f"a{secrets.token_hex(16)[:31]}"
    if group is None:
        vpc = ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0]["VpcId"]
        marked = tags("security-group", {f"kubernetes.io/cluster/{cluster}": "owned"})
        made = ec2.create_security_group(
            VpcId=vpc, GroupName=f"k8s-elb-{name}", Description=name, TagSpecifications=marked
        )
        group = made["GroupId"]
    if nodes:
        everything = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}
        ec2.authorize_security_group_ingress(GroupId=nodes, IpPermissions=[everything])
    cloud.aws("elb").create_load_balancer(
        LoadBalancerName=name,
        Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}],
        Scheme="internal",
        Subnets=[subnet],
        SecurityGroups=[group],
        Tags=_listed(_service_tags(cluster)),
    )
    return name, group


def network_load_balancer(cloud, subnet, nodes, port, cluster="shop"):
    """As Kubernetes' own controller makes it: with no group, and a port of the nodes open to all. Gives its ARN."""
    name = f"a{secrets.token_hex(16)[:31]}"
    made = cloud.aws("elbv2").create_load_balancer(
        Name=name, Type="network", Scheme="internal", Subnets=[subnet], Tags=_listed(_service_tags(cluster))
    )
    clients = {"CidrIp": "0.0.0.0/0", "Description": f"kubernetes.io/rule/nlb/client={name}"}
    rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [clients]}
    ec2 = cloud.aws("ec2")
    ec2.authorize_security_group_ingress(GroupId=nodes, IpPermissions=[rule])
    # One rule for path MTU discovery serves them all.
    anyone = clients | {"Description": "kubernetes.io/rule/nlb/mtu"}
    shared = {"IpProtocol": "icmp", "FromPort": 3, "ToPort": 4, "IpRanges": [anyone]}
    if anyone["Description"] not in str(ec2.describe_security_groups(GroupIds=[nodes])):
        ec2.authorize_security_group_ingress(GroupId=nodes, IpPermissions=[shared])
    return made["LoadBalancers"][0]["LoadBalancerArn"]


def rule_for_targets(cloud, nodes):
    """As the AWS Load Balancer Controller opens the nodes to a network load balancer that has no group."""
    clients = {"CidrIp": "0.0.0.0/0", "Description": "elbv2.k8s.aws/targetGroupBinding=shared"}
    rule = {"IpProtocol": "tcp", "FromPort": 31000, "ToPort": 31000, "IpRanges": [clients]}
    made = cloud.aws("ec2").authorize_security_group_ingress(GroupId=nodes, IpPermissions=[rule])
    return made["SecurityGroupRules"][0]["SecurityGroupRuleId"]


def nodes_group(cloud):
    """The one security group that all machines are in."""
    machines = [it["Instances"][0] for it in cloud.aws("ec2").describe_instances()["Reservations"]]
    (group,) = {group["GroupId"] for machine in machines for group in machine["SecurityGroups"]}
    return group
