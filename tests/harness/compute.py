"""Makes in Compute Engine what GKE's controllers and its CSI driver make, where the sandbox does not simulate them."""

import json
import uuid

PROJECT = "projects/example-project"
REGION = "regions/europe-west1"
ZONE = "zones/europe-west1-b"


class Compute:
    def __init__(self, stack):
        self._google = stack.cloud.google

    def make(self, collection, name, description=None, **fields):
        body = {"name": name, **({"description": json.dumps(description)} if description else {}), **fields}
        self._google.wait(self._google.post(f"/compute/v1/{PROJECT}/{collection}", body))
        return f"{PROJECT}/{collection}/{name}"

    def change(self, path, **fields):
        self._google.wait(self._google.patch(f"/compute/v1/{path}", fields))

    def remove(self, path):
        self._google.wait(self._google.delete(f"/compute/v1/{path}"))

    def _cluster(self, name):
        return self._google.get(f"/v1/{PROJECT}/locations/europe-west1/clusters/{name}")

    def place_of(self, name):
        """A cluster's network, and the tag of its nodes."""
        cluster = self._cluster(name)
        return cluster["networkConfig"]["network"], f"gke-{name}-{cluster['id'][:8]}-node"

    def node_of(self, name):
        """The path of one of a cluster's machines in `ZONE`."""
        (manager,) = (url for url in self._cluster(name)["nodePools"][0]["instanceGroupUrls"] if ZONE in url)
        listed = self._google.post(f"{manager[manager.index('/compute/') :]}/listManagedInstances")
        return listed["managedInstances"][0]["instance"]

    def rule(self, name, network, *targets):
        allowed = [{"IPProtocol": "tcp"}]
        return self.make("global/firewalls", name, network=network, allowed=allowed, targetTags=targets)

    def endpoint_group(self, name, network, uid=None, node=None):
        path = self.make(f"{ZONE}/networkEndpointGroups", name, uid and {"cluster-uid": uid}, network=network)
        if node:
            endpoints = {"networkEndpoints": [{"instance": node}]}
            self._google.wait(self._google.post(f"/compute/v1/{path}/attachNetworkEndpoints", endpoints))
        return path

    def instance_group(self, name, network, node):
        path = self.make(f"{ZONE}/instanceGroups", name, network=network)
        self._google.wait(self._google.post(f"/compute/v1/{path}/addInstances", {"instances": [{"instance": node}]}))
        return path

    def backend(self, name, *groups, place="global"):
        check = self.make("global/healthChecks", name)
        backends = [{"group": group} for group in groups]
        return self.make(f"{place}/backendServices", name, backends=backends, healthChecks=[check])

    def front(self, names, backend, description=None):
        """`names` has a place for each part's role. Gives their paths."""
        paths = self.make("global/urlMaps", names.format("um"), description, defaultService=backend)
        proxy = self.make("global/targetHttpProxies", names.format("tp"), description, urlMap=paths)
        address = self.make("global/addresses", names.format("fr"), description)
        return paths, proxy, address, self.make("global/forwardingRules", names.format("fr"), description, target=proxy)

    def ingress(self, cluster, uid, short_id):
        network, nodes = self.place_of(cluster)
        name = f"k8s1-{uid[:8]}-default-web-80-0f3a1c2d"
        self.front(f"k8s2-{{}}-{short_id}-default-web-9ye9weet", self.backend(name, self.endpoint_group(name, network)))
        self.rule(f"k8s-fw-l7--{uid}", network, nodes)

    def gateway(self, cluster, uid, short_id):
        network, _ = self.place_of(cluster)
        name = f"gkegw1-{short_id}-default-edge-tz4nlc0g34o7"
        backend = self.backend(name, self.endpoint_group(f"k8s1-{uid[:8]}-default-api-80-77aa01fe", network))
        self.front(name, backend, of_gateway(cluster, "edge"))
        self.rule(f"gkegw1-{short_id}-l7-default-global", network)

    def managed_certificate(self):
        return self.make("global/sslCertificates", f"mcrt-{uuid.uuid4()}", type="MANAGED")

    def disk(self, claim, cluster="shop"):
        made_for = {"kubernetes.io/created-for/pvc/namespace": "default", "kubernetes.io/created-for/pvc/name": claim}
        labels = {"goog-k8s-cluster-name": cluster, "goog-k8s-cluster-location": "europe-west1"}
        return self.make(f"{ZONE}/disks", f"pvc-{claim}", made_for, labels=labels, sizeGb="5")


def of_gateway(cluster, name):
    """The description of the front of a Gateway."""
    return {
        "k8sResource": f"/namespaces/default/gateways/{name}",
        "k8sCluster": f"/{PROJECT}/locations/europe-west1/clusters/{cluster}",
    }
