"""Nodes, as a cloud adds, drains and removes them."""

from .api import Api
from .interface import BlockedPod, KubeError, Node, Object
from .objects import is_deleting, name_of, namespace_of, pod_path


class Nodes:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._registered: dict[str, Node] = {}

    async def put(self, node: Node) -> None:
        path = f"/api/v1/nodes/{node.name}"
        labels = {"kubernetes.io/hostname": node.name, "kubernetes.io/os": "linux", **node.labels}
        taints = [{"key": t.key, "value": t.value, "effect": t.effect} for t in node.taints]
        current = await self._api.get(path)
        if current is None:
            manifest = {
                "metadata": {"name": node.name, "labels": labels},
                "spec": {"providerID": node.provider_id, "taints": taints},
                "status": _status(node),
            }
            await self._api.request("POST", "/api/v1/nodes", manifest)
        else:
            before = self._registered.get(node.name, node)
            ours = {(taint.key, taint.effect) for taint in (*before.taints, *node.taints)}
            present = current["spec"].get("taints", [])
            foreign = [taint for taint in present if (taint["key"], taint["effect"]) not in ours]
            changes = {
                "metadata": {"labels": dict.fromkeys(before.labels) | labels},
                "spec": {"taints": taints + foreign},
            }
            await self._api.patch(path, changes)
            await self._api.patch(f"{path}/status", {"status": _status(node)})
        self._registered[node.name] = node

    async def drain(self, name: str) -> list[BlockedPod]:
        if await self._api.get(f"/api/v1/nodes/{name}") is None:
            return []
        await self._api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
        blocked = []
        for pod in await self._api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}"):
            if is_deleting(pod) or _belongs_to_node(pod):
                continue
            eviction = {
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": name_of(pod), "namespace": namespace_of(pod)},
            }
            try:
                await self._api.request("POST", f"{pod_path(pod)}/eviction", eviction)
            except KubeError as error:
                if error.status != 404:
                    blocked.append(BlockedPod(namespace_of(pod), name_of(pod), error.message))
        return blocked

    async def remove(self, name: str) -> None:
        await self._api.delete(f"/api/v1/nodes/{name}")
        self._registered.pop(name, None)


def _belongs_to_node(pod: Object) -> bool:
    owners = pod["metadata"].get("ownerReferences", [])
    return any(owner["kind"] == "DaemonSet" for owner in owners)


def _status(node: Node) -> Object:
    addresses = [{"type": "InternalIP", "address": node.internal_ip}] if node.internal_ip else []
    ready = {
        "type": "Ready",
        "status": str(node.ready),
        "reason": "KubeletReady" if node.ready else "KubeletNotReady",
    }
    return {
        "addresses": [*addresses, {"type": "Hostname", "address": node.name}],
        "conditions": [ready],
        "nodeInfo": {"kubeletVersion": node.kubelet_version, "operatingSystem": "linux"},
    }
