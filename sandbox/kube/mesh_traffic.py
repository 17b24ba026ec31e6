"""What comes of a pod that runs `wget` in a loop, as the probes of `verifyTraffic` do.

Scripts are recognised, not run, and no request is sent. An answer counts as given when all that Istio would need to
carry it is in place.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .egress import UnreachableError
from .interface import Object
from .istiod.admission import PROXY
from .istiod.process import Istiod, istiod_of
from .istiod.trust import ROOT_CONFIG_MAP
from .objects import containers_of, environment_of, is_ready, labels_of, namespace_of, program_of, selects
from .watching import UnsettledError

if TYPE_CHECKING:
    from .cluster import RunningCluster

_MUTUAL_TLS_PORT = 15443
_NETWORK = "topology.istio.io/network"


async def has_finished(cluster: RunningCluster, pod: Object) -> bool:
    """False for a pod that runs something else. One that gets no answer goes on trying."""
    if not (arguments := _arguments(pod, "wget")):
        return False
    url, expected, *_ = arguments
    try:
        answers = await _answers(cluster, pod, url)
    except UnreachableError as error:
        raise UnsettledError(str(error)) from error
    if expected not in answers:
        raise UnsettledError(f"{url} does not answer {expected}")
    return True


def _arguments(pod: Object, applet: str) -> list[str]:
    """Those of a BusyBox script that uses `applet`."""
    match pod["spec"]["containers"][0].get("command"):
        case ["sh", "-c", script, _, *arguments] if program_of(pod) == "busybox" and applet in script:
            return list(arguments)
    return []


async def _answers(cluster: RunningCluster, client: Object, url: str) -> list[str]:
    target = urlsplit(url)
    name, namespace, *_ = [*(target.hostname or "").split("."), namespace_of(client)]
    if cluster.stores.services.get(name, namespace) is None:
        raise UnreachableError(f"the cluster's DNS does not know {target.hostname}")
    istiod = await istiod_of(cluster, client)
    answers = []
    for place in istiod.clusters() if istiod else [cluster]:
        for server, answer in _servers(place, name, namespace, target.port or 80):
            if place is cluster or await _crosses(cluster, client, place, server):
                answers.append(answer)
    return answers


def _servers(cluster: RunningCluster, name: str, namespace: str, port: int) -> Iterator[tuple[Object, str]]:
    """The pods behind a Service whose `httpd` listens on its port, each with its page."""
    if service := cluster.stores.services.get(name, namespace):
        targets = [str(each["targetPort"]) for each in service["spec"].get("ports", []) if each["port"] == port]
        for pod in _ready_pods(cluster, service):
            match _arguments(pod, "httpd"):
                case [page, listening] if listening in targets:
                    yield pod, page


def _ready_pods(cluster: RunningCluster, service: Object) -> list[Object]:
    selector = service["spec"].get("selector")
    pods = (pod for pod in cluster.stores.pods if namespace_of(pod) == namespace_of(service))
    return [pod for pod in pods if selector and selects(selector, pod) and is_ready(pod)]


async def _crosses(source: RunningCluster, client: Object, target: RunningCluster, server: Object) -> bool:
    """Whether mutual TLS works from a pod to one in another cluster."""
    ours, theirs = await istiod_of(source, client), await istiod_of(target, server)
    if not (ours and theirs and _trusts(source, client, theirs) and _trusts(target, server, ours)):
        return False
    network = _network(server)
    if network == _network(client):
        return True
    gateways = await theirs.cluster.api.items("/apis/networking.istio.io/v1/gateways")
    return any(
        selects(gateway["spec"].get("selector", {}), pod) and any(map(_passes_mutual_tls, gateway["spec"]["servers"]))
        for service in target.stores.services
        if labels_of(service).get(_NETWORK) == network and service["status"]["loadBalancer"].get("ingress")
        if any(each["port"] == _MUTUAL_TLS_PORT for each in service["spec"]["ports"])
        for pod in _ready_pods(target, service)
        for gateway in gateways
    )


def _trusts(cluster: RunningCluster, pod: Object, issuer: Istiod) -> bool:
    roots = cluster.stores.config_maps.get(ROOT_CONFIG_MAP, namespace_of(pod))
    return roots is not None and issuer.authority.is_under(roots["data"]["root-cert.pem"])


def _network(pod: Object) -> str | None:
    (proxy,) = (each for each in containers_of(pod) if each["name"] == PROXY)
    return environment_of(proxy).get("ISTIO_META_NETWORK")


def _passes_mutual_tls(server: Object) -> bool:
    return (server["port"]["number"], server.get("tls", {}).get("mode")) == (_MUTUAL_TLS_PORT, "AUTO_PASSTHROUGH")
