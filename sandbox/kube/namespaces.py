"""Empties deleted namespaces at once: Kubernetes' own controller first waits a fixed 5 seconds.

That controller still runs, and says in a stuck namespace's conditions what is left.
"""

from .api import Api
from .interface import Object
from .objects import is_deleting, name_of
from .watching import Loop, Stores, UnsettledError, for_each

_ALL_RESOURCES = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_METADATA_ONLY = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList"


class NamespaceSweeper:
    def __init__(self, api: Api, stores: Stores) -> None:
        self.loop = Loop(self._sweep_all, stores.namespaces)
        self._api = api
        self._stores = stores
        self._occupied: dict[str, list[str]] = {}
        """By namespace uid, the collections that were not empty when last seen."""

    async def _sweep_all(self) -> None:
        doomed = [each for each in self._stores.namespaces if is_deleting(each)]
        await for_each([each for each in doomed if each["spec"].get("finalizers")], self._sweep)

    async def _sweep(self, namespace: Object) -> None:
        name, uid = name_of(namespace), namespace["metadata"]["uid"]
        left = await self._delete_from(self._occupied.pop(uid, []))
        # Only a look at every collection shows that the namespace is empty.
        left = left or await self._delete_from(await self._collections(name))
        if left:
            self._occupied[uid] = left
            raise UnsettledError(f"{name} is not empty")
        others = [each for each in namespace["spec"]["finalizers"] if each != "kubernetes"]
        finalized = namespace | {"spec": {"finalizers": others}}
        await self._api.request("PUT", f"/api/v1/namespaces/{name}/finalize", finalized)

    async def _delete_from(self, collections: list[str]) -> list[str]:
        occupied = []
        for path in collections:
            items = (await self._api.request("GET", path, accept=_METADATA_ONLY))["items"] or []
            if items:
                occupied.append(path)
            if not all(is_deleting(item) for item in items):
                await self._api.delete(path, {"propagationPolicy": "Background"})
        return occupied

    async def _collections(self, namespace: str) -> list[str]:
        paths = {}
        for root in ("/api", "/apis"):
            for group in (await self._api.request("GET", root, accept=_ALL_RESOURCES))["items"]:
                prefix = f"{root}/{group['metadata'].get('name', '')}".rstrip("/")
                for version in reversed(group["versions"]):
                    for each in version.get("resources", []):
                        if each["scope"] == "Namespaced" and "deletecollection" in each["verbs"]:
                            tail = f"{version['version']}/namespaces/{namespace}/{each['resource']}"
                            paths[prefix, each["resource"]] = f"{prefix}/{tail}"
        return list(paths.values())
