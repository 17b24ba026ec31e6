"""What a cluster's controllers and drivers make in the cloud, where the sandbox does not simulate them."""

import json
import secrets
import time

PROJECT = "projects/example-project"
ZONE = "zones/europe-west1-b"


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
    """As Kubernetes' own controller makes it: with no group, and a port of the nodes open to all."""
    name = f"a{secrets.token_hex(16)[:31]}"
    cloud.aws("elbv2").create_load_balancer(
        Name=name, Type="network", Scheme="internal", Subnets=[subnet], Tags=_listed(_service_tags(cluster))
    )
    clients = {"CidrIp": "0.0.0.0/0", "Description": f"kubernetes.io/rule/nlb/client={name}"}
    rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [clients]}
    cloud.aws("ec2").authorize_security_group_ingress(GroupId=nodes, IpPermissions=[rule])


def nodes_group(cloud):
    """The one security group that all machines are in."""
    machines = [it["Instances"][0] for it in cloud.aws("ec2").describe_instances()["Reservations"]]
    (group,) = {group["GroupId"] for machine in machines for group in machine["SecurityGroups"]}
    return group


class Compute:
    """Makes what GKE's Ingress and Gateway controllers and its CSI driver make, under their names."""

    def __init__(self, stack):
        self._google = stack.cloud.google

    def make(self, collection, name, description=None, **fields):
        body = {"name": name, "description": json.dumps(description), **fields}
        self._google.wait(self._google.post(f"/compute/v1/{PROJECT}/{collection}", body))
        return f"{PROJECT}/{collection}/{name}"

    def remove(self, path):
        self._google.wait(self._google.delete(f"/compute/v1/{path}"))

    def place_of(self, name):
        """A cluster's network, and the tag of its nodes."""
        cluster = self._google.get(f"/v1/{PROJECT}/locations/europe-west1/clusters/{name}")
        return cluster["networkConfig"]["network"], f"gke-{name}-{cluster['id'][:8]}-node"

    def rule(self, name, network, *targets):
        allowed = [{"IPProtocol": "tcp"}]
        return self.make("global/firewalls", name, network=network, allowed=allowed, targetTags=targets)

    def balancer(self, network, group, backend, frontend, description=None):
        group = self.make(f"{ZONE}/networkEndpointGroups", group, network=network)
        check = self.make("global/healthChecks", backend, description)
        backend = self.make(
            "global/backendServices", backend, description, backends=[{"group": group}], healthChecks=[check]
        )
        paths = self.make("global/urlMaps", frontend.format("um"), description, defaultService=backend)
        proxy = self.make("global/targetHttpProxies", frontend.format("tp"), description, urlMap=paths)
        self.make("global/addresses", frontend.format("fr"), description)
        self.make("global/forwardingRules", frontend.format("fr"), description, target=proxy)

    def ingress(self, cluster, uid, short_id):
        network, nodes = self.place_of(cluster)
        backend = f"k8s1-{uid[:8]}-default-web-80-0f3a1c2d"
        self.balancer(network, backend, backend, f"k8s2-{{}}-{short_id}-default-web-9ye9weet")
        self.rule(f"k8s-fw-l7--{uid}", network, nodes)

    def gateway(self, cluster, uid, short_id):
        network, _ = self.place_of(cluster)
        owner = {"k8sCluster": f"/{PROJECT}/locations/europe-west1/clusters/{cluster}"}
        names = (f"k8s1-{uid[:8]}-default-api-80-77aa01fe", *[f"gkegw1-{short_id}-default-edge-tz4nlc0g34o7"] * 2)
        self.balancer(network, *names, owner)
        self.rule(f"gkegw1-{short_id}-l7-default-global", network)

    def disk(self, claim, cluster="shop"):
        made_for = {"kubernetes.io/created-for/pvc/namespace": "default", "kubernetes.io/created-for/pvc/name": claim}
        labels = {"goog-k8s-cluster-name": cluster, "goog-k8s-cluster-location": "europe-west1"}
        return self.make(f"{ZONE}/disks", f"pvc-{claim}", made_for, labels=labels, sizeGb="5")
