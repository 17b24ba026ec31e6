"""The machines in instance groups, endpoint groups and target pools."""

from collections.abc import Collection

from sandbox.cloud import Json
from sandbox.gcp.compute import store
from sandbox.gcp.errors import invalid
from sandbox.gcp.project import COMPUTE_URL, Project, Request, path_of


def put(project: Project, group: str, machines: list[str]) -> None:
    """`machines` are paths."""
    project.members[group] = machines
    project.resources[group]["size"] = len(machines)


def join(project: Project, holders: set[str], machine: str) -> None:
    """Adds a machine to the target pools among `holders`, and to the groups in its zone."""
    for path in holders & project.resources.keys():
        holder = project.resources[path]
        if store.collection_of(path) == "targetPools":
            holder["instances"] = sorted([*holder["instances"], COMPUTE_URL + machine])
        elif path.rsplit("/", 2)[0] == machine.rsplit("/", 2)[0]:
            put(project, path, [*project.members[path], machine])


def forget(project: Project, names: Collection[str]) -> None:
    """Deleted machines leave whatever held them."""

    def others(machines: list[str]) -> list[str]:
        return [machine for machine in machines if machine.rpartition("/")[2] not in names]

    for group in project.members.keys() & project.resources.keys():
        put(project, group, others(project.members[group]))
    for pool in project.listed("targetPools"):
        pool["instances"] = others(pool.get("instances", []))


def _group(request: Request) -> str:
    path = request.path.rpartition("/")[0]
    store.find(request.project, path)
    return path


def _add(request: Request, names: list[str]) -> Json:
    project, group = request.project, _group(request)
    zone = group.rsplit("/", 2)[0]
    machines = [f"{zone}/instances/{path_of(name).rpartition('/')[2]}" for name in names]
    running = {machine for cluster in project.clusters.values() for machine in cluster.machines()}
    if strangers := set(machines) - running:
        raise invalid(f"Invalid value for field 'instance': '{min(strangers)}' is not in the zone of the group.")
    machines += project.members.get(group, [])
    return store.operate(request, group, "update", lambda: put(project, group, machines), undo=lambda: None)


async def add_instances(request: Request) -> Json:
    return _add(request, [each["instance"] for each in request.body["instances"]])


async def attach_endpoints(request: Request) -> Json:
    return _add(request, [each["instance"] for each in request.body["networkEndpoints"]])


async def list_instances(request: Request) -> Json:
    items = [{"instance": COMPUTE_URL + path} for path in request.project.members.get(_group(request), [])]
    return {"items": items} if items else {}


async def list_managed_instances(request: Request) -> Json:
    project = request.project
    stem = f"/{project.resources[_group(request)]['baseInstanceName']}-"
    machines = [it for cluster in project.clusters.values() for it in cluster.machines() if stem in it]
    return {"managedInstances": [{"instance": COMPUTE_URL + path} for path in machines]}


async def list_endpoints(request: Request) -> Json:
    machines = request.project.members.get(_group(request), [])
    items = [{"networkEndpoint": {"instance": path.rpartition("/")[2]}} for path in machines]
    return {"items": items} if items else {}
