"""The aws-auth ConfigMap, which maps IAM principals to Kubernetes users without access entries."""

import yaml

from sandbox.aws.eks.state import Cluster
from sandbox.cloud import Json
from sandbox.kube.interface import KubeError

_PATH = "/api/v1/namespaces/kube-system/configmaps/aws-auth"


def without_path(role_arn: str) -> str:
    """aws-auth knows a role only by the ARN that has its path left out."""
    return f"{role_arn.partition('/')[0]}/{role_arn.rpartition('/')[2]}"


def _entries(config_map: Json | None, key: str) -> list[object]:
    try:
        parsed = yaml.safe_load((config_map or {}).get("data", {}).get(key, ""))
    except yaml.YAMLError:
        return []
    return parsed if isinstance(parsed, list) else []


async def mapping(cluster: Cluster, principal_arn: str) -> Json | None:
    """The `username` and `groups` of a user or role."""
    if cluster.authentication_mode == "API":
        return None
    config_map = await cluster.kube.get(_PATH)
    is_role = ":role/" in principal_arn
    key, field = ("mapRoles", "rolearn") if is_role else ("mapUsers", "userarn")
    arn = without_path(principal_arn) if is_role else principal_arn
    for entry in _entries(config_map, key):
        if isinstance(entry, dict) and str(entry.get(field)).lower() == arn.lower():
            return {"username": entry.get("username") or arn, "groups": entry.get("groups") or []}
    if arn.split(":")[4] in map(str, _entries(config_map, "mapAccounts")):
        return {"username": arn, "groups": []}
    return None


async def set_role(cluster: Cluster, role_arn: str, entry: Json | None) -> None:
    """Adds a role unless it is there, or removes it, and keeps the other entries."""
    arn = without_path(role_arn)
    while cluster.authentication_mode != "API":
        config_map = await cluster.kube.get(_PATH)
        roles = _entries(config_map, "mapRoles")
        others = [role for role in roles if not (isinstance(role, dict) and role.get("rolearn") == arn)]
        if (len(others) < len(roles)) == (entry is not None):
            return
        metadata = {"name": "aws-auth", "namespace": "kube-system"}
        if config_map:
            metadata["resourceVersion"] = config_map["metadata"]["resourceVersion"]
        data = {"mapRoles": yaml.safe_dump([*others, {"rolearn": arn, **entry}] if entry else others)}
        try:
            await cluster.kube.apply(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}, "eks"
            )
        except KubeError as error:
            if error.status != 409:
                raise
        else:
            return
