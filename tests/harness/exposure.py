"""The objects by which a cluster's users ask for load balancers."""

import json

from harness.waiting import eventually

GATEWAY_API = "gateway.networking.k8s.io"
NLB = {
    "service.beta.kubernetes.io/aws-load-balancer-type": "external",
    "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip",
}


def kube_object(api_version, kind, name, spec=None, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec or {}}


def service(name="web", **spec):
    return kube_object("v1", "Service", name, {"type": "LoadBalancer", "ports": [{"port": 80}]} | spec, annotations=NLB)


def ingress(controller, annotations=None):
    spec = {"ingressClassName": controller, "defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    return kube_object("networking.k8s.io/v1", "Ingress", "web", spec, annotations=annotations or {})


def gateway(name="edge", gateway_class="cloud", **metadata):
    spec = {"gatewayClassName": gateway_class, "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}]}
    return kube_object(f"{GATEWAY_API}/v1", "Gateway", name, spec, **metadata)


def create(kube, *objects):
    kube.run("kubectl", "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def refusal_of(kube, item):
    return kube.attempt("kubectl", "create", "--dry-run=server", "-f", "-", stdin=json.dumps(item)).stderr


def define(kube, group, kind, plural, scope="Namespaced", **version):
    """Installs a kind that takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema, **version}],
    }
    name, unapproved = f"{plural}.{group}", {"api-approved.kubernetes.io": "unapproved, for a test"}
    create(kube, kube_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec, annotations=unapproved))

    def is_listed():
        return f'"{plural}"' in kube.attempt("kubectl", "get", "--raw", f"/apis/{group}/v1").stdout

    eventually(lambda: is_listed() and kube.attempt("kubectl", "get", name).returncode == 0, f"{name} to be served")


def install_gateway_api(kube, controller):
    """With the class `cloud`, which is `controller`'s."""
    define(kube, GATEWAY_API, "GatewayClass", "gatewayclasses", scope="Cluster")
    define(kube, GATEWAY_API, "Gateway", "gateways", subresources={"status": {}})
    create(kube, kube_object(f"{GATEWAY_API}/v1", "GatewayClass", "cloud", {"controllerName": controller}))


def expose(kube, *objects):
    """Creates them, and waits for their load balancers."""
    create(kube, *objects)

    def has_address(item):
        status = kube.get(item["kind"], item["metadata"]["name"]).get("status", {})
        return status.get("addresses") or status.get("loadBalancer", {}).get("ingress")

    for item in objects:
        eventually(lambda item=item: has_address(item), f"the address of the {item['kind']}")


def silence(stack):
    endpoint = stack.api.read("/v1/clusters/shop")["status"]["outputs"]["endpoint"]
    stack.cloud.api_server(endpoint).set_faults(down=True)
