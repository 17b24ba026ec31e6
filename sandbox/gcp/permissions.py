"""The IAM permission that each method needs on its own resource."""

_COMPUTE_VERBS = {
    "insert": "create",
    "patch": "update",
    "aggregatedList": "list",
    "wait": "get",
    "addInstances": "update",
    "listInstances": "list",
    "listManagedInstances": "list",
    "listNetworkEndpoints": "get",
}


def needed_by(method: str) -> str:
    service, *_, collection, verb = method.split(".")
    if service == "compute":
        return f"compute.{collection}.{_COMPUTE_VERBS.get(verb, verb)}"
    if collection == "operations":
        return f"container.operations.{'list' if verb == 'list' else 'get'}"
    if verb == "getServerConfig":
        return "container.clusters.list"
    # Node pools have no permissions of their own: they are part of their cluster.
    if collection == "nodePools":
        return f"container.clusters.{'get' if verb in ('get', 'list') else 'update'}"
    return f"container.clusters.{verb if verb in ('create', 'get', 'list', 'delete') else 'update'}"
