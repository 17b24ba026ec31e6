"""Dynamic provisioning: a volume for each claim that a pod uses, which goes with the claim unless it is retained."""

import asyncio

from .api import Api
from .interface import ClusterConfig, Object, VolumeError, VolumeRequest
from .objects import is_deleting, name_of, namespace_of, uid_of
from .watching import Loop, Stores, UnsettledError, cancel_all, for_each

_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_VOLUMES = "/api/v1/persistentvolumes"
_RETRY_SECONDS = 1
# A name and a provisioner. EKS has had no default since 1.30; a cluster in no cloud has kind's.
_DEFAULT_CLASSES = {"gke": ("standard-rwo", "pd.csi.storage.gke.io"), "plain": ("standard", "rancher.io/local-path")}


def claims_of(pod: Object) -> list[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", []))
    return [source["claimName"] for source in sources if source]


class Volumes:
    def __init__(self, config: ClusterConfig, api: Api, stores: Stores) -> None:
        self._loop = Loop(self._sync_all, stores.claims, stores.pods)
        self._config = config
        self._api = api
        self._stores = stores
        self._made: dict[str, Object] = {}
        """Each volume by its claim's uid."""
        self._reclaiming: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        try:
            await self._loop.run()
        finally:
            await cancel_all(self._reclaiming.values())

    async def add_default_class(self) -> None:
        if self._config.flavor in _DEFAULT_CLASSES:
            name, provisioner = _DEFAULT_CLASSES[self._config.flavor]
            metadata = {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
            settings = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
            await self._api.request("POST", _CLASSES, {"metadata": metadata, **settings})

    async def _sync_all(self) -> None:
        claims = {uid_of(claim): claim for claim in self._stores.claims}
        released = [volume for uid, volume in self._made.items() if uid not in claims]
        unbound = [it for it in claims.values() if not it["spec"].get("volumeName") and not is_deleting(it)]
        try:
            await for_each(released, self._release)
            await for_each(unbound, self._provision)
        except VolumeError as error:
            raise UnsettledError(str(error)) from error

    async def _provision(self, claim: Object) -> None:
        namespace, name, uid = namespace_of(claim), name_of(claim), uid_of(claim)
        users = (pod for pod in self._stores.pods if namespace_of(pod) == namespace and name in claims_of(pod))
        node = next((pod["spec"]["nodeName"] for pod in users if pod["spec"].get("nodeName")), None)
        if node is None:
            return
        if uid not in self._made:
            self._made[uid] = await self._new_volume(claim, node)
        volume = await self._api.apply(self._made[uid], "provisioner")
        await self._api.patch(f"{_VOLUMES}/{name_of(volume)}/status", {"status": {"phase": "Bound"}})
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
        await self._api.patch(f"{path}/status", {"status": {"phase": "Bound"}})
        await self._api.patch(path, {"spec": {"volumeName": name_of(volume)}})

    async def _new_volume(self, claim: Object, node: str) -> Object:
        wanted, name = claim["spec"], f"pvc-{uid_of(claim)}"
        class_name = wanted.get("storageClassName")
        storage_class = await self._api.get(f"{_CLASSES}/{class_name}") if class_name else None
        if storage_class is None:
            raise VolumeError(f"there is no storage class for {name_of(claim)}")
        size, driver = wanted["resources"]["requests"]["storage"], storage_class["provisioner"]
        request = VolumeRequest(name, driver, int(size.removesuffix("Gi")), namespace_of(claim), name_of(claim), node)
        spec = {
            "accessModes": wanted["accessModes"],
            "capacity": {"storage": size},
            "claimRef": {"namespace": request.claim_namespace, "name": request.claim_name, "uid": uid_of(claim)},
            "csi": {"driver": driver.replace("/", "."), "volumeHandle": self._config.cloud.create_volume(request)},
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "storageClassName": class_name,
        }
        return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}

    async def _release(self, volume: Object) -> None:
        """Deletes run side by side: kubernetes-csi/external-provisioner has 100 `--worker-threads` by default."""
        uid = volume["spec"]["claimRef"]["uid"]
        if uid not in self._reclaiming:
            self._reclaiming[uid] = asyncio.create_task(self._reclaim(volume))
            self._reclaiming[uid].add_done_callback(lambda task: self._end_reclaim(uid, task))

    def _end_reclaim(self, uid: str, task: asyncio.Task[None]) -> None:
        del self._reclaiming[uid]
        if not task.cancelled() and task.exception():
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._loop.wake)

    async def _reclaim(self, volume: Object) -> None:
        path, spec = f"{_VOLUMES}/{name_of(volume)}", volume["spec"]
        if await self._api.get(path):
            await self._api.patch(f"{path}/status", {"status": {"phase": "Released"}})
        if spec["persistentVolumeReclaimPolicy"] == "Delete":
            await self._config.cloud.delete_volume(spec["csi"]["volumeHandle"])
            await self._api.delete(path)
        del self._made[spec["claimRef"]["uid"]]
