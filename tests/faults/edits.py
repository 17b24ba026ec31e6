"""The change that every run makes to its spec. It is worked out from the spec, so any example has one."""

import copy

_GROUPS = {"managedNodeGroups": "size", "selfManagedNodeGroups": "size", "nodePools": "sizePerZone"}


def changed(documents):
    """The result does not depend on whether the first spec was carried out, so there is no upgrade in it."""
    documents = copy.deepcopy(documents)
    for document in documents:
        {"Cluster": _change_cluster, "Mesh": _change_mesh}[document["kind"]](document["spec"])
    return documents


def _change_cluster(spec):
    spec["tags"] = {"edition": "second"}
    cloud = spec.get("eks") or spec["gke"]
    for field, size in _GROUPS.items():
        groups = cloud.get(field, {})
        if len(groups) > 1:
            _, groups["renamed"] = groups.popitem()
        for group in groups.values():
            group["labels"] = {"edition": "second"}
            group[size]["max"] += 1
            group.setdefault("disk", {})["sizeGb"] = 120
    if "eks" in spec:
        cloud["logging"] = {"types": ["audit"], "retentionDays": 7}
        cloud["firewall"] = {"nodes": {"rules": {"ssh": {"fromPort": 22, "cidrs": ["10.0.0.0/8"]}}}}
    else:
        cloud["maintenance"] = {"dailyStart": "05:00"}


def _change_mesh(spec):
    spec["accessLogs"] = not spec.get("accessLogs")
    for member in spec["members"].values():
        member["injectNamespaces"] = ["storefront"]
