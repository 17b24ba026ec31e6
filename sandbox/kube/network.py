"""Where a connection ends up: in a pod, or through another cluster's Istio gateway."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from .egress import UnreachableError
from .interface import Object
from .objects import is_ready, name_of, namespace_of, selects
from .programs import Process

if TYPE_CHECKING:
    from .cluster import RunningCluster

_ISTIO = "/apis/networking.istio.io/v1"


async def dial(source: RunningCluster, ip: str, port: int) -> tuple[Process, int]:
    """The ready pod that a connection from a cluster reaches, and the port that it arrives on."""
    if process := source.kubelet.processes().get(ip):
        return process, port
    for cluster in source.peers.values():
        if service := cluster.load_balancers.service_at(ip):
            return await _through_gateway(cluster, service, port)
    raise UnreachableError(f"nothing answers at {ip}:{port}")


async def dial_service(source: RunningCluster, host: str, port: int) -> tuple[Process, int]:
    """As `dial`, for a Service's name in the cluster's DNS."""
    name, namespace, *_ = [*host.split("."), "default"]
    service = source.stores.services.get(name, namespace)
    ports = service["spec"].get("ports", []) if service else []
    names = [each.get("name", "") for each in ports if each["port"] == port]
    slices = await source.api.items(
        f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        f"?labelSelector=kubernetes.io/service-name={name}"
    )
    for each in slices:
        targets = [target for target in each["ports"] or [] if target.get("name", "") in names]
        for endpoint in each["endpoints"] or []:
            if targets and endpoint.get("conditions", {}).get("ready", True):
                return await dial(source, endpoint["addresses"][0], targets[0]["port"])
    raise UnreachableError(f"{host}:{port} has no ready endpoint")


async def _through_gateway(cluster: RunningCluster, service: Object, port: int) -> tuple[Process, int]:
    label = f"gateway {namespace_of(service)}/{name_of(service)}"
    if all(each["port"] != port for each in service["spec"]["ports"]):
        raise UnreachableError(f"{label} has no port {port}")
    pods = [
        pod
        for pod in cluster.stores.pods
        if namespace_of(pod) == namespace_of(service)
        and selects(service["spec"].get("selector", {}), pod)
        and is_ready(pod)
    ]
    if not pods:
        raise UnreachableError(f"{label} has no ready pod")
    gateways = {
        f"{namespace_of(gateway)}/{name_of(gateway)}"
        for gateway in await cluster.api.items(f"{_ISTIO}/gateways")
        if selects(gateway["spec"].get("selector", {}), pods[0])
        and any(_passes_tls(server, port) for server in gateway["spec"].get("servers", []))
    }
    if not gateways:
        raise UnreachableError(f"no Gateway passes TLS through port {port} of {label}")
    for routes in await cluster.api.items(f"{_ISTIO}/virtualservices"):
        bound = {
            name if "/" in name else f"{namespace_of(routes)}/{name}" for name in routes["spec"].get("gateways", [])
        }
        for rule in routes["spec"].get("tls", []) if bound & gateways else []:
            destination = rule["route"][0]["destination"]
            host = destination["host"]
            host = host if "." in host else f"{host}.{namespace_of(routes)}.svc"
            if any(_matches(match, host, port) for match in rule["match"]):
                return await dial_service(cluster, host, destination.get("port", {}).get("number"))
    raise UnreachableError(f"no VirtualService routes port {port} of {label}")


def _passes_tls(server: Object, port: int) -> bool:
    return bool(
        server["port"]["number"] == port
        and server["port"]["protocol"].upper() in ("TLS", "HTTPS")
        and server.get("tls", {}).get("mode", "PASSTHROUGH") == "PASSTHROUGH"
    )


def _matches(match: Object, host: str, port: int) -> bool:
    # Callers ask for the Service by the same name in their own cluster.
    asked = host.removesuffix(".cluster.local")
    return match.get("port", port) == port and any(fnmatchcase(asked, pattern) for pattern in match["sniHosts"])
