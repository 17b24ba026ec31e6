"""The add-ons on offer, and the workloads that stand for them in a cluster. Their version numbers are made up."""

import time

from sandbox.aws.eks import versions
from sandbox.aws.eks.state import Cluster
from sandbox.cloud import Json

PREINSTALLED = ("vpc-cni", "kube-proxy", "coredns")

# Each add-on's kind of workload, the workload's name, and the add-on's type.
ADDONS = {
    "vpc-cni": ("DaemonSet", "aws-node", "networking"),
    "kube-proxy": ("DaemonSet", "kube-proxy", "networking"),
    "coredns": ("Deployment", "coredns", "networking"),
    "eks-pod-identity-agent": ("DaemonSet", "eks-pod-identity-agent", "security"),
    "aws-ebs-csi-driver": ("Deployment", "ebs-csi-controller", "storage"),
    "aws-efs-csi-driver": ("Deployment", "efs-csi-controller", "storage"),
    "snapshot-controller": ("Deployment", "snapshot-controller", "storage"),
    "eks-node-monitoring-agent": ("DaemonSet", "eks-node-monitoring-agent", "observability"),
    "metrics-server": ("Deployment", "metrics-server", "observability"),
}
# How far an add-on's minor version is from that of the Kubernetes whose default it is.
_MINOR_OFFSETS = {"vpc-cni": -14, "kube-proxy": 0, "coredns": -22, "aws-ebs-csi-driver": 20}


def default_version(name: str, kubernetes: str, newer: bool = False) -> str:
    return f"v1.{versions.minor(kubernetes) + _MINOR_OFFSETS.get(name, -30)}.{2 if newer else 1}-eksbuild.1"


def compatible_versions(name: str, kubernetes: str) -> list[str]:
    """Newest first. As in EKS, the default is not the newest."""
    default = versions.minor(default_version(name, kubernetes))
    newest = default if name == "kube-proxy" else default + 1
    return [f"v1.{minor}.{patch}-eksbuild.1" for minor in range(newest, default - 2, -1) for patch in (2, 1)]


async def install(cluster: Cluster, name: str, version: str) -> None:
    kind, workload, _ = ADDONS[name]
    labels = {"k8s-app": "kube-dns" if name == "coredns" else workload}
    image = f"602401143452.dkr.ecr.{cluster.region.name}.amazonaws.com/eks/{name}:{version}"
    toleration = {"operator": "Exists"} | ({} if kind == "DaemonSet" else {"key": "CriticalAddonsOnly"})
    pod: Json = {"containers": [{"name": workload, "image": image}], "tolerations": [toleration]}
    spec: Json = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    if kind == "Deployment":
        spec["replicas"] = 2
    metadata = {"name": workload, "namespace": "kube-system", "labels": labels}
    await cluster.kube.apply({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}, "eks")
    cluster.software.add(name)
    cluster.admitted_at[name] = time.monotonic()


async def uninstall(cluster: Cluster, name: str) -> None:
    kind, workload, _ = ADDONS[name]
    await cluster.kube.delete(f"/apis/apps/v1/namespaces/kube-system/{kind.lower()}s/{workload}")
    cluster.software.discard(name)


def has_room(cluster: Cluster, name: str) -> bool:
    """Whether the add-on's pods have a node to run on."""
    return ADDONS[name][0] == "DaemonSet" or any(
        node.ready and all(t.key == "CriticalAddonsOnly" or t.effect == "PreferNoSchedule" for t in node.taints)
        for node in cluster.nodes.values()
    )
