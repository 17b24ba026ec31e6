"""Google's side of one cluster's Kubernetes: who gets in, what the firewall lets through, and load balancers."""

import json
from ipaddress import IPv4Address, IPv4Network

from sandbox.cloud import HasEgress, Json
from sandbox.gcp.compute import rules, store
from sandbox.gcp.gke import nodes
from sandbox.gcp.gke.cluster import Cluster
from sandbox.gcp.project import COMPUTE_URL, path_of
from sandbox.kube import interface as kube

LOAD_BALANCER_SECONDS = 40
_ALWAYS_OPEN = (443, 10250)
_INTERNAL = ("networking.gke.io/load-balancer-type", "cloud.google.com/load-balancer-type")


def _opens(rule: Json, port: int) -> bool:
    spans = (
        span.split("-")
        for allowed in rule.get("allowed", [])
        if allowed["IPProtocol"] in ("tcp", "all")
        for span in allowed.get("ports", ["0-65535"])
    )
    return not rule.get("disabled") and any(int(span[0]) <= port <= int(span[-1]) for span in spans)


class ClusterProvider:
    """Implements `kube.Cloud` and `HasEgress`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self._project = cluster, cluster.project

    async def authenticate(self, token: str) -> kube.User | None:
        account = self._project.account
        if (scopes := account.tokens.get(token)) is None:
            return None
        is_named = any(scope.endswith("/userinfo.email") for scope in scopes)
        return kube.User(account.email if is_named else account.id, ["system:masters"])

    async def control_plane_reaches(self, node: str, port: int) -> bool:
        cluster = self.cluster
        pool = next((cluster.pools[name] for name, members in cluster.nodes.items() if node in members), None)
        if pool is None or port in _ALWAYS_OPEN or not nodes.is_private(pool):
            return pool is not None
        own_range = cluster.setting("privateClusterConfig.masterIpv4CidrBlock")
        source = IPv4Network(own_range or self._project.resources[cluster.subnet]["ipCidrRange"])
        tags = {cluster.tag, *pool["config"].get("tags", [])}
        return any(
            _opens(rule, port)
            and tags.intersection(rule.get("targetTags", tags))
            and any(source.subnet_of(IPv4Network(block)) for block in rule.get("sourceRanges", []))
            for rule in rules.of_network(self._project, "firewalls", cluster.network)
        )

    def egress_addresses(self) -> list[str]:
        if not all(map(nodes.is_private, self.cluster.pools.values())):
            return []
        links = [link for nat in nodes.nats(self.cluster) for link in nat.get("natIps", [])]
        return [self._project.resources[path_of(link)]["address"] for link in links]

    async def admits(self, peer: kube.Cluster) -> bool:
        endpoint, other = self.cluster.setting("controlPlaneEndpointsConfig.ipEndpointsConfig"), peer.config.cloud
        if isinstance(other, ClusterProvider) and other.cluster.network == self.cluster.network:
            return True
        listed = endpoint.get("authorizedNetworksConfig", {})
        blocks = [IPv4Network(block["cidrBlock"]) for block in listed.get("cidrBlocks", [])]
        addresses = other.egress_addresses() if isinstance(other, HasEgress) else []
        is_listed = bool(addresses) and all(any(IPv4Address(it) in block for block in blocks) for it in addresses)
        is_open = not listed.get("enabled") or IPv4Network("0.0.0.0/0") in blocks
        return bool(endpoint["enablePublicEndpoint"]) and (is_open or is_listed)

    def _paths(self, request: kube.LoadBalancerRequest) -> tuple[str, str, str]:
        """The forwarding rule, target pool and firewall rule, named as GKE's controller names them."""
        name, base = "a" + request.uid.replace("-", "")[:31], f"projects/{self._project.name}"
        region = f"{base}/regions/{self.cluster.region}"
        return (
            f"{region}/forwardingRules/{name}",
            f"{region}/targetPools/{name}",
            f"{base}/global/firewalls/k8s-fw-{name}",
        )

    async def ensure_load_balancer(self, request: kube.LoadBalancerRequest) -> kube.Address:
        project, cluster = self._project, self.cluster
        rule_path, pool_path, firewall_path = self._paths(request)
        is_internal = any(request.annotations.get(key, "").lower() == "internal" for key in _INTERNAL)
        scheme, existing = "INTERNAL" if is_internal else "EXTERNAL", project.resources.get(rule_path, {})
        asked = request.spec.get("loadBalancerIP")
        if asked and not is_internal and all(it["address"] != asked for it in project.listed("addresses")):
            raise kube.LoadBalancerError(f'requested ip "{asked}" is neither static nor assigned to the LB')
        if not existing:
            await project.clock.sleep(LOAD_BALANCER_SECONDS)
        inside = IPv4Network(project.resources[cluster.subnet]["ipCidrRange"])[-2 - next(project.serial) % 200]
        kept = existing.get("IPAddress") if existing.get("loadBalancingScheme") == scheme else None
        address = asked or kept or (str(inside) if is_internal else rules.public_address())

        service = {"kubernetes.io/service-name": f"{request.namespace}/{request.name}"}
        described = {"description": json.dumps(service, separators=(",", ":"))}
        members = [
            f"{COMPUTE_URL}projects/{project.name}/zones/{zone}/instances/{name}"
            for pool in cluster.nodes.values()
            for name, zone in pool.items()
        ]
        pool = store.put(project, pool_path, described | {"instances": members})
        rule = {"IPAddress": address, "IPProtocol": "TCP", "loadBalancingScheme": scheme, "target": pool["selfLink"]}
        links = {"network": COMPUTE_URL + cluster.network, "subnetwork": COMPUTE_URL + cluster.subnet}
        store.put(project, rule_path, described | rule | (links if is_internal else {}))
        firewall = {
            "description": json.dumps(service | {"kubernetes.io/service-ip": address}),
            "network": links["network"],
            "allowed": [{"IPProtocol": "tcp", "ports": [str(port) for port in request.ports]}],
            "sourceRanges": request.spec.get("loadBalancerSourceRanges", ["0.0.0.0/0"]),
            "destinationRanges": [address],
            "targetTags": [cluster.tag],
        }
        store.put(project, firewall_path, firewall)
        return kube.Address(ip=address)

    async def delete_load_balancer(self, request: kube.LoadBalancerRequest) -> None:
        await self._project.clock.sleep(LOAD_BALANCER_SECONDS)
        for path in self._paths(request):
            self._project.resources.pop(path, None)
